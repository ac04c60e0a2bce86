//! A pod that requests a resource of which the kubelet reports no device.

use serde_json::{Value, json};

use crate::node::{Node, POD};
use crate::server::{Server, pod};

/// Runs ADD on a node whose device plugins have registered these resources.
fn add(node: &Node, registered: Value) -> (Result<String, String>, Server) {
    let checkpoint = json!({"Data": {"PodDeviceEntries": null, "RegisteredDevices": registered}});
    node.write("kubelet/device-plugins/kubelet_internal_checkpoint", checkpoint);
    let mut pod = pod("fast");
    pod["spec"] = json!({"containers": [{"resources": {"limits": {"a.io/vf": "1"}}}]});
    let definition = json!({
        "metadata": {"name": "fast", "annotations": {"k8s.v1.cni.cncf.io/resourceName": "a.io/vf"}},
        "spec": {"config": r#"{"cniVersion": "1.0.0", "type": "keep"}"#},
    });
    let server = Server::start(move |request| {
        (200, if request.contains("definitions/fast") { &definition } else { &pod }.clone())
    });
    (node.call("ADD", POD, &node.config_for(&server, json!({}))), server)
}

#[test]
fn a_device_plugins_resource_with_no_device_is_refused() {
    let node = Node::new();
    let (outcome, _) = add(&node, json!({"a.io/vf": ["0000:03:02.0"]}));
    node.assert_refused(outcome, "requests a.io/vf, but the kubelet has given it no such device");
}

#[test]
fn a_resource_that_no_plugin_serves_attaches_with_a_warning() {
    let (outcome, server) = add(&Node::new(), json!({"a.io/gpu": ["0"]}));
    outcome.unwrap();
    let mut events = server.requests("POST");
    events.retain(|event| event["reason"] == "NoDevice");
    let [event] = &events[..] else { panic!("{events:?}") };
    assert_eq!(
        event["message"],
        r#"network "ns/fast" gets no device, since no device plugin on this node serves a.io/vf"#
    );
}
