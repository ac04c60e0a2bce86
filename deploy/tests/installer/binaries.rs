//! Installing binaries, and the command line.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::{Command, Stdio};

use crate::node::{Node, install, thin};

const INSTALL_MULTUS: &str = "install_multus --type thin -d bin --multus-bin-file image/multus";

#[test]
fn a_running_binary_is_replaced_and_nothing_else_is_touched() {
    let node = Node::new();
    // Copied by another process, so that no child of this one inherits it open for writing.
    assert!(
        Command::new("cp").arg("/bin/sh").arg(node.path("bin/multus")).status().unwrap().success()
    );
    let mut running = Command::new(node.path("bin/multus")).stdin(Stdio::piped()).spawn().unwrap();
    node.write("bin/host-local", "someone else's");
    fs::set_permissions(node.path("bin"), Permissions::from_mode(0o2770)).unwrap();

    node.succeeds(INSTALL_MULTUS);
    let installed = fs::metadata(node.path("bin/multus")).unwrap();
    assert_eq!(node.read("bin/multus"), node.read("image/multus"));
    assert_eq!(installed.mode() & 0o7777, 0o755);
    assert_eq!(node.list("bin"), ["host-local", "multus"]);
    assert_eq!(node.read("bin/host-local"), "someone else's");
    assert_eq!(fs::metadata(node.path("bin")).unwrap().mode() & 0o7777, 0o2770);
    assert_eq!(running.try_wait().unwrap(), None);
    running.wait().unwrap();

    node.succeeds(INSTALL_MULTUS);
    assert_eq!(fs::metadata(node.path("bin/multus")).unwrap().ino(), installed.ino());
}

#[test]
fn a_link_to_a_multi_call_binary_is_replaced_and_not_followed() {
    let node = Node::new();
    node.write("bin/cni", "all plugins in one");
    symlink("cni", node.path("bin/multus")).unwrap();
    node.succeeds(INSTALL_MULTUS);
    assert_eq!(node.read("bin/cni"), "all plugins in one");
    assert_eq!(node.read("bin/multus"), node.read("image/multus"));
}

#[test]
fn entrypoint_sh_is_whichever_entry_point_it_links_to() {
    let node = Node::new();
    symlink("sriov_entrypoint", node.path("image/entrypoint.sh")).unwrap();
    let line = "entrypoint.sh --cni-bin-dir=bin --sriov-bin-file=image/sriov";
    node.succeeds(&format!("{line} --no-sleep"));
    assert_eq!(node.list("bin"), ["sriov"]);

    let sleeping = node.start(line);
    sleeping.says("bin/sriov is up to date");
    sleeping.stop();
}

#[test]
fn every_error_exits_non_zero_and_names_its_cause() {
    let node = Node::new();
    for (line, message) in [
        ("install_multus".to_owned(), "--type"),
        ("install_multus -t thin -d nowhere".to_owned(), "--dest-dir nowhere is not a folder"),
        (thin("--cni-conf-dir=nowhere"), "--cni-conf-dir nowhere is not a folder"),
        (thin("--multus-bin-file=nothing"), "cannot read nothing"),
        (thin("--multus-conf-file=nothing"), "nothing does not exist"),
        (thin("--multus-log-level=loud"), "use debug, verbose, error or panic"),
        (thin("--cni-version=9"), "incompatible CNI versions"),
        (thin("--namespace-isolation=maybe"), "use true or false"),
        (thin("--service-account-dir=private"), "private/token is missing"),
        (install("--api-server=localhost"), "is no URL"),
        (install(r#"--multus-config={"Delegates":[]}"#), "comes from the primary's config"),
        (install("--multus-config=[]"), "--multus-config"),
    ] {
        node.fails(&line, message);
    }
    assert!(node.list("conf").is_empty());
}

#[test]
fn it_has_help_a_version_and_completions() {
    let node = Node::new();
    let help = node.succeeds("ferrule --help");
    let completions =
        ["bash", "zsh", "fish"].map(|shell| node.succeeds(&format!("ferrule completions {shell}")));
    for command in ["install", "uninstall", "status", "doctor"] {
        assert!(help.contains(command) && completions.iter().all(|text| text.contains(command)));
        assert!(node.succeeds(&format!("ferrule {command} --help")).contains("--cni-conf-dir"));
    }
    let version = format!("ferrule {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(node.succeeds("ferrule --version"), version);
}
