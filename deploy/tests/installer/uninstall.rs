//! Handing a node with no pods back. The lab's tests cover one with pods.

use serde_json::json;

use crate::node::{KUBECONFIG, Node, OURS, PRIMARY, flannel, install, thin};

#[test]
fn it_removes_only_our_files_and_the_running_installer_stands_down() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.write("bin/flannel", "someone else's");
    let installer = node.start(&install("--node-name=n1"));
    installer.says("serving pods");
    node.write("bin/sriov", "Go's");

    node.succeeds("ferrule uninstall --dry-run");
    assert!(node.path(OURS).exists());
    node.succeeds("ferrule uninstall");
    installer.says("this node was uninstalled");
    assert_eq!(node.list("conf"), ["10-flannel.conflist"]);
    assert_eq!(node.list("bin"), ["flannel", "sriov"]);
    node.succeeds("ferrule uninstall");
    installer.stop();
    assert_eq!(node.list("conf"), ["10-flannel.conflist"]);
}

#[test]
fn under_cri_o_the_multus_binary_stays() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.start(&install("")).says("serving pods");
    node.write("crio.sock", "");
    node.succeeds("ferrule uninstall");
    assert_eq!(node.list("conf"), ["10-flannel.conflist"]);
    assert_eq!(node.list("bin"), ["multus"]);
}

#[test]
fn a_hidden_primary_is_put_back_where_the_runtime_sees_it() {
    for (path, installer, flags) in [
        (PRIMARY, thin("--rename-conf-file"), ""),
        (
            "private/10-flannel.conflist",
            thin("--multus-autoconfig-dir=private"),
            "--primary-conf-dir=private",
        ),
    ] {
        let node = Node::new();
        node.write(path, flannel("0.3.1"));
        node.start(&installer).says("serving pods");
        assert!(!node.path(PRIMARY).exists());
        node.succeeds(&format!("ferrule uninstall {flags}"));
        assert_eq!(node.list("conf"), ["10-flannel.conflist"]);
        assert_eq!(node.json(PRIMARY), flannel("0.3.1"));
    }
}

#[test]
fn it_refuses_to_leave_a_node_with_no_working_network() {
    let node = Node::new();
    node.write("private/10-flannel.conflist", flannel("0.3.1"));
    node.start(&thin("--multus-autoconfig-dir=private")).says("serving pods");
    node.fails("ferrule uninstall", "no primary CNI config");

    node.write(PRIMARY, flannel("0.3.1"));
    node.write("conf/05-mine.conf", json!({"type": "multus", "kubeconfig": "/mine"}));
    node.fails("ferrule uninstall --force", "05-mine.conf");
    assert!(node.path(OURS).exists() && node.path(KUBECONFIG).exists());
    assert_eq!(node.list("bin"), ["multus"]);
}

#[test]
fn the_drafts_of_a_killed_installer_go_too() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.start(&install("--node-name=n1")).says("serving pods");
    for file in [KUBECONFIG, OURS, "bin/multus", "sriov/node-name"] {
        let (dir, name) = file.rsplit_once('/').unwrap();
        node.write(&format!("{dir}/.{name}.new"), "first-token");
    }
    node.succeeds("ferrule uninstall");
    assert_eq!(
        ["conf", "bin", "sriov"].map(|dir| node.list(dir)).concat(),
        ["10-flannel.conflist"]
    );
}
