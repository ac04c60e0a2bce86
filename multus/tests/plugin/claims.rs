//! Devices that a pod has by Dynamic Resource Allocation.

use ferrule_kubelet::{ClaimStore, KubeletDir};
use serde_json::{Value, json};

use crate::node::{Node, POD};
use crate::server::{Server, pod};

/// A node whose kubelet has given no device, and whose plugin `vf` notes its interface and device.
fn node() -> Node {
    let node = Node::new();
    node.plugin("vf", r#"echo "$CNI_IFNAME $(grep -o 'deviceID":"[^"]*' | cut -c12-)" >>"${0%/*}/calls"; echo '{}'"#);
    node.write("kubelet/device-plugins/kubelet_internal_checkpoint", json!({"Data": {}}));
    node
}

fn prepare(node: &Node, claim: &str, id: &str, network: Value) {
    let (namespace, name) = claim.split_once('/').unwrap();
    let device = json!({"id": id, "resource": "x/vf", "request": "r", "network": network});
    let record = json!({"uid": id, "namespace": namespace, "name": name, "pod": "pod", "bootId": "", "devices": [device]});
    node.write(
        ClaimStore::new(&KubeletDir::new("kubelet")).record_path(id).to_str().unwrap(),
        record,
    );
}

/// The pod has one claim of each kind. `other` answers for claims and slices.
fn server(networks: &str, other: impl Fn(&str) -> (u16, Value) + Send + 'static) -> Server {
    let mut pod = pod(networks);
    pod["spec"] = json!({"nodeName": "n", "resourceClaims": [{"name": "a", "resourceClaimName": "named"}, {"name": "b"}]});
    pod["status"] = json!({
        "resourceClaimStatuses": [{"name": "b", "resourceClaimName": "made"}],
        "extendedResourceClaimStatus": {"resourceClaimName": "extended", "requestMappings": []},
    });
    Server::start(move |request| match request.rsplit_once("definitions/") {
        Some((_, name)) => {
            let resource = json!({"k8s.v1.cni.cncf.io/resourceName": if name == "bare" { "" } else { "x/vf" }});
            let config = json!({"cniVersion": "1.0.0", "type": "vf"}).to_string();
            (
                200,
                json!({"metadata": {"name": name, "annotations": resource}, "spec": {"config": config}}),
            )
        }
        None if request.contains("resource.k8s.io") => other(request),
        None => (200, pod.clone()),
    })
}

#[test]
fn all_three_kinds_of_claim_give_their_devices_with_no_further_request() {
    let node = node();
    let network = |namespace, name| json!({"namespace": namespace, "name": name});
    prepare(&node, "other/named", "0", Value::Null);
    prepare(&node, "ns/unrelated", "1", Value::Null);
    prepare(&node, "ns/named", "2", network("ns", "bare"));
    prepare(&node, "ns/made", "3", network("ns", "b"));
    prepare(&node, "ns/extended", "4", Value::Null);
    let server = server("a, b", |request| panic!("{request}"));
    let config = node.config_for(&server, json!({"namespaceIsolation": true}));
    node.call("ADD", POD, &config).unwrap();
    assert_eq!(node.calls(), "net1 4, net2 3, vfnet0 2");

    prepare(&node, "ns/named", "2", network("private", "bare"));
    let error = node.call("ADD", POD, &config).unwrap_err();
    assert!(error.contains("netAttachDefName: namespace isolation"), "{error}");
}

#[test]
fn another_drivers_devices_are_found_in_its_slices() {
    let add = |status: u16, devices: Value| {
        let (node, allocated) =
            (node(), |device| json!({"driver": "d", "pool": "p", "device": device}));
        let server = server("a", move |request| match request {
            _ if request.contains("resourceslices") => (
                status,
                json!({"items": [{"metadata": {}, "spec": {"pool": {"name": "p", "generation": 1}, "devices": devices}}]}),
            ),
            // A device that no node owns is in no node's slices.
            _ if request.contains("resourceclaims/made") => (
                status,
                json!({"status": {"allocation": {"devices": {"results": [allocated("remote")]}}}}),
            ),
            _ => (
                status,
                json!({"status": {"allocation": {"devices": {"results": [allocated("gpu"), allocated("vf")]},
                    "nodeSelector": {"nodeSelectorTerms": [{"matchFields": []}]}}}}),
            ),
        });
        node.call("ADD", POD, &node.config_for(&server, json!({}))).map(|_| node.calls())
    };
    let attributes = json!({"k8s.cni.cncf.io/deviceID": {"string": "7"}, "k8s.cni.cncf.io/resourceName": {"string": "x/vf"}});
    assert_eq!(
        add(200, json!([{"name": "gpu"}, {"name": "vf", "attributes": attributes}])).unwrap(),
        "net1 7"
    );
    assert!(add(200, json!([{"name": "gpu"}])).unwrap_err().contains("no ResourceSlice of d"));
    assert_eq!(add(403, json!([])).unwrap(), "net1 ");
}
