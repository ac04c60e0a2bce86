//! Other agents that write in the config folder.

use std::fs;

use serde_json::{Value, json};

use crate::node::{Node, OURS, PRIMARY, SERVING, flannel, install, settle, thin};

const LIST: &str = "conf/00-multus.conflist";

/// As Istio does: it appends itself to the first config, and makes a list of it.
fn join_as_istio(node: &Node) {
    let mut multus = node.json(OURS);
    let version = multus.as_object_mut().unwrap().remove("cniVersion");
    let plugins = json!([multus, {"type": "istio-cni", "log_level": "info"}]);
    let list = json!({"name": "multus-cni-network", "cniVersion": version, "plugins": plugins});
    node.write(LIST, list);
    let _ = fs::remove_file(node.path(OURS));
}

fn types(list: &Value) -> Vec<&str> {
    list["plugins"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap()).collect()
}

#[test]
fn a_meshs_plugin_stays_chained_through_restarts_and_changes_of_the_primary() {
    for command in [install(""), thin("")] {
        let node = Node::new();
        node.write(PRIMARY, flannel("0.3.1"));
        let installer = node.start(&command);
        installer.says(SERVING);
        join_as_istio(&node);
        let theirs = node.read(LIST);
        settle(&node);
        installer.stop();
        let _installer = node.start(&command);
        settle(&node);
        assert_eq!(node.read(LIST), theirs, "a rewrite would wake the other agent");

        for version in ["0.4.0", "1.0.0", "0.3.1"] {
            node.write(PRIMARY, flannel(version));
            settle(&node);
            let list = node.json(LIST);
            assert_eq!(types(&list), ["multus", "istio-cni"]);
            assert_eq!(list["plugins"][0]["delegates"], json!([flannel(version)]));
            assert_eq!(
                node.list("conf"),
                ["00-multus.conflist", "10-flannel.conflist", "multus.d"]
            );
        }
    }
}

#[test]
fn a_list_that_a_mesh_is_still_writing_is_left_to_it() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    let installer = node.start(&install(""));
    installer.says(SERVING);
    node.write(LIST, r#"{"plugins": ["#);
    settle(&node);
    assert_eq!(node.read(LIST), r#"{"plugins": ["#);
}

#[test]
fn a_plugin_that_joins_every_config_runs_once() {
    let node = Node::new();
    node.write(PRIMARY, flannel("1.0.0"));
    let installer = node.start(&install(""));
    installer.says(SERVING);
    for path in [LIST, PRIMARY] {
        let mut list = node.json(path);
        list["plugins"].as_array_mut().unwrap().push(json!({"type": "linkerd-cni"}));
        node.write(path, list);
        settle(&node);
    }
    let list = node.json(LIST);
    assert_eq!(types(&list), ["multus", "linkerd-cni"]);
    assert_eq!(list["plugins"][0]["delegates"], json!([flannel("1.0.0")]));
}

#[test]
fn a_copied_config_keeps_a_meshs_plugin_too() {
    let node = Node::new();
    let source = |level| json!({"cniVersion": "0.3.1", "name": "multus-cni-network", "type": "multus", "logLevel": level, "delegates": [flannel("0.3.1")]});
    node.write("private/00-multus.conf", source("error"));
    let installer = node.start(&thin("--multus-conf-file=private/00-multus.conf"));
    installer.says(SERVING);
    join_as_istio(&node);
    settle(&node);
    node.write("private/00-multus.conf", source("debug"));
    settle(&node);
    assert_eq!(types(&node.json(LIST)), ["multus", "istio-cni"]);
    assert_eq!(node.json(LIST)["plugins"][0]["logLevel"], "debug");
    assert_eq!(node.list("conf"), ["00-multus.conflist", "multus.d"]);
}

#[test]
fn a_stray_config_does_not_stand_in_for_an_absent_primary_even_after_a_restart() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.write(
        "conf/87-bridge.conf",
        json!({"cniVersion": "0.3.1", "name": "crio", "type": "bridge"}),
    );
    node.start(&install("")).says(SERVING);
    fs::remove_file(node.path(PRIMARY)).unwrap();
    let installer = node.start(&install(""));
    installer.says("10-flannel.conflist to return");
    assert_eq!(node.json(OURS)["delegates"], json!([flannel("0.3.1")]));

    let twin = json!({"cniVersion": "0.3.1", "name": "cbr0", "type": "flannel"});
    node.write("conf/10-flannel.conf", &twin);
    installer.says(SERVING);
    assert_eq!(node.json(OURS)["delegates"], json!([twin]));
}
