//! A network with a resource of which the kubelet reports no device.

use serde_json::{Value, json};

use crate::node::{Node, POD};
use crate::server::{Server, pod};

/// Runs ADD for a pod with these limits, on a node whose device plugins have registered these resources.
fn add(node: &Node, limits: Value, registered: Value) -> (Result<String, String>, Server) {
    let checkpoint = json!({"Data": {"PodDeviceEntries": null, "RegisteredDevices": registered}});
    node.write("kubelet/device-plugins/kubelet_internal_checkpoint", checkpoint);
    let mut pod = pod("fast");
    pod["spec"] = json!({"containers": [{"resources": {"limits": limits}}]});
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
    for (limits, expected) in [
        (json!({"a.io/vf": "1"}), "requests a.io/vf, but the kubelet has given it no such device"),
        (json!({}), "a.io/vf"),
    ] {
        node.assert_refused(add(&node, limits, json!({"a.io/vf": ["0000:03:02.0"]})).0, expected);
    }
}

#[test]
fn a_resource_that_no_plugin_serves_attaches_with_a_warning() {
    for limits in [json!({"a.io/vf": "1"}), json!({})] {
        let (outcome, server) = add(&Node::new(), limits, json!({"a.io/gpu": ["0"]}));
        outcome.unwrap();
        let warning = r#"NoDevice: network "ns/fast" gets no device, since no device plugin on this node serves a.io/vf"#;
        assert_eq!(server.events()[2..], [warning]);
    }
}
