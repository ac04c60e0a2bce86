//! What 260c53d offered through `make`, the chart, the `lab` command and the lab's library. All of it stays.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use ferrule_lab::{Host, IMAGE, Lab, Node, Output, checkout};
use serde_json::Value;

#[test]
fn make_has_every_released_target() {
    let rules =
        Command::new("make").args(["--print-data-base", "help"]).current_dir(checkout()).output();
    let rules = String::from_utf8(rules.unwrap().stdout).unwrap();
    let targets = "help demo test test-lab test-slow test-peers soak fuzz bench lint dist image manifests \
                   helm lab lab-up lab-push lab-down";
    for target in targets.split_whitespace() {
        let rule = rules.split("\n\n").find(|rule| {
            rule.contains(&format!("\n{target}:")) || rule.starts_with(&format!("{target}:"))
        });
        assert!(rule.is_some_and(|rule| rule.contains("\n\t")), "make {target} has no recipe");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_chart_and_the_lab_command_take_what_was_released() {
    let lab = Lab::api();
    let run = |arguments: &str| {
        let mut command = Command::new(checkout().join("dist/lab"));
        let output = command.args(arguments.split(' ')).current_dir(checkout()).output().unwrap();
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };
    for verb in ["demo", "up --empty", "down", "push", "shell", "run"] {
        assert!(run(&format!("{verb} --help")).contains("Usage: lab"));
    }
    assert_eq!(run("kubectl get namespace default -o name"), "namespace/default\n");

    let values = "tests/cluster/path/released-values.yaml";
    lab.admit_multus();
    let rendered =
        run(&format!("helm install released deploy/chart --dry-run=server --values {values}"));
    let values = fs::read_to_string(checkout().join(values)).unwrap();
    let words = values.split(|c: char| !c.is_alphanumeric() && c != '-');
    for mark in words.filter(|word| word.starts_with("pin-")) {
        assert!(rendered.contains(mark), "the value {mark} has no effect");
    }
}

/// The compiler is the check.
#[expect(dead_code)]
fn the_library(lab: &Lab, node: &Node, value: &Value) {
    let _: [fn() -> Lab; 2] = [Lab::vm, Lab::api];
    let _: fn(usize) -> Lab = Lab::cluster;
    let _: fn() -> ExitCode = ferrule_lab::main;
    let _: (&Path, PathBuf, String) = (checkout(), ferrule_lab::peers(), ferrule_lab::quote(IMAGE));
    let _: [Value; 2] =
        [ferrule_lab::pod("", node, "", &[("", 1u32)]), ferrule_lab::nad("", Some(""), value)];
    let _: u8 = ferrule_lab::wait_for("", || Some(0));

    let _: (&Host, &Node, &[Node], PathBuf) = (lab.control(), lab.node(), lab.nodes(), lab.share());
    let _: [String; 3] = [lab.send(Path::new("")), lab.kubectl(""), lab.in_pod("", "")];
    let _: [Value; 2] = [lab.get(""), lab.network_status("")];
    lab.on_each_node(|_: &Node| {});
    lab.apply(std::slice::from_ref(value));
    lab.admit_multus();
    lab.enable_multus(value);
    lab.wait_allocatable(node, "", 0u32);
    lab.wait_ready(&[""]);
    lab.delete_pods(&[""]);

    let _: (Ipv4Addr, String, Node) = (node.address(), node.vf(0u8, 0u8), node.clone());
    node.start_sriovdp(value, "");
    node.import_image("");
    node.reboot();
    node.discard_after_test();

    let host: Host = node.within(Duration::ZERO).clone();
    let _: (&str, Value) = (host.name(), host.json(""));
    let _: [String; 3] = [host.sh(""), host.sh_with("", ""), host.until("")];
    let _: [Output; 2] = [host.run(""), host.run_with("", "")];
    let _: bool = Output { status: 0i32, stdout: String::new(), stderr: String::new() }.ok();
    host.write("", "");
}
