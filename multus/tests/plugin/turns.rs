//! A second call while a sandbox's ADD still waits for a slow delegate.

use std::time::Duration;

use ferrule_multus::Store;
use serde_json::json;

use crate::node::{Call, Node};

const LIMIT: Duration = Duration::from_secs(60);

/// Returns when the first of two delegates runs. That ends once the file `go` exists.
fn start_slow_add(node: &Node) -> Call {
    let wait = r#"cd "${0%/*}"; touch "$CNI_CONTAINERID.started"
        [ "$CNI_COMMAND $CNI_CONTAINERID" != "ADD pod" ] || until [ -e go ]; do sleep 0.01; done"#;
    node.noting("slow", wait);
    node.noting("next", "");
    let delegates =
        ["slow", "next"].map(|name| json!({"cniVersion": "1.0.0", "name": name, "type": name}));
    node.write("stdin", node.config(json!({"delegates": delegates})));
    let add = node.start("ADD", &[], LIMIT);
    node.wait_for("pod.started");
    add
}

#[test]
fn del_waits_for_the_add_of_its_sandbox_and_other_sandboxes_do_not() {
    let node = Node::new();
    let add = start_slow_add(&node);
    let del = node.start("DEL", &[], LIMIT);
    node.wait_for("state/.ended/pod");
    node.start("ADD", &[("CNI_CONTAINERID", "other")], LIMIT).wait().unwrap();
    assert_eq!(node.calls(), "ADD slow, ADD slow, ADD next");

    node.write("go", "");
    add.wait().unwrap();
    del.wait().unwrap();
    assert_eq!(node.calls(), "ADD next, DEL next, DEL slow");
    assert!(!node.path("state/pod").exists());
}

#[tokio::test]
async fn an_uninstall_waits_for_the_adds_in_flight() {
    let node = Node::new();
    let add = start_slow_add(&node);
    let store = Store::new(node.path("state"));
    tokio::time::timeout(Duration::from_millis(100), store.pause_adds()).await.unwrap_err();
    node.write("go", "");
    let _paused = store.pause_adds().await.unwrap();
    assert_eq!(node.calls(), "ADD slow, ADD next");
    add.wait().unwrap();
}
