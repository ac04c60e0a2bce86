//! whereabouts' files on a node, which may have had the Go plugin's.

use std::fs;

use serde_json::json;

use crate::node::{Node, PRIMARY, SERVING, flannel, install};

const FLAT_FILE: &str = "conf/whereabouts.d/whereabouts.conf";

/// Go's objects are in the namespace `ipam`.
fn node_of_go() -> Node {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.write("image/whereabouts", "Ferrule's");
    node.write("bin/whereabouts", "Go's");
    fs::create_dir(node.path("conf/whereabouts.d")).unwrap();
    let kubeconfig = json!({
        "current-context": "go",
        "contexts": [{"name": "go", "context": {"cluster": "local", "user": "go", "namespace": "ipam"}}],
        "clusters": [{"name": "local", "cluster": {"server": "https://[::1]:6443"}}],
        "users": [{"name": "go", "user": {"token": "secret"}}],
    });
    node.write("private/go.kubeconfig", kubeconfig);
    let kubernetes = json!({"kubeconfig": node.path("private/go.kubeconfig")});
    node.write(FLAT_FILE, json!({"kubernetes": kubernetes, "log_level": "debug"}));
    node
}

#[test]
fn a_node_keeps_gos_plugin_until_the_user_opts_in() {
    let node = node_of_go();
    let flat = node.read(FLAT_FILE);
    node.start(&install("--node-name=n1")).says(SERVING);
    node.succeeds("ferrule uninstall");
    assert_eq!((node.read("bin/whereabouts"), node.read(FLAT_FILE)), ("Go's".into(), flat));
}

#[test]
fn the_flat_files_other_keys_outlast_install_and_uninstall() {
    let node = node_of_go();
    node.start(&install("--node-name=n1 --whereabouts=ipam")).says(SERVING);
    assert_eq!(node.read("bin/whereabouts"), "Ferrule's");
    let flat = node.json(FLAT_FILE);
    assert_eq!(flat["log_level"], "debug");
    let kubeconfig = flat["kubernetes"]["kubeconfig"].as_str().unwrap();
    assert!(["first-token", "ipam"].iter().all(|text| node.read(kubeconfig).contains(text)));

    node.succeeds("ferrule uninstall");
    assert_eq!(node.json(FLAT_FILE), json!({"log_level": "debug"}));
    assert!(!node.path(kubeconfig).exists());
}

#[test]
fn another_namespace_than_gos_is_refused_and_changes_nothing() {
    let node = node_of_go();
    let flat = node.read(FLAT_FILE);
    node.fails(&install("--node-name=n1 --whereabouts=kube-system"), "in the namespace ipam");
    assert_eq!((node.read("bin/whereabouts"), node.read(FLAT_FILE)), ("Go's".into(), flat));
}
