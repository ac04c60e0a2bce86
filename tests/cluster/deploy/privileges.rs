//! What a node's credential can do, on the real API server.

use ferrule_lab::{IMAGE, Lab};
use serde_json::json;

use crate::release::deploy;

const STATUS: &str = r#".metadata.annotations["k8s.v1.cni.cncf.io/network-status"] = "[]""#;

#[test]
#[ignore = "needs the lab: make test"]
fn a_nodes_token_changes_only_the_network_status_of_that_nodes_pods() {
    let lab = Lab::api();
    let control = lab.control();
    control.sh(&format!(
        "helm template ferrule {} -n default --kube-version 1.34.0 --set rbac.doctorListsPods=false \
             -s templates/rbac.yaml -s templates/admission.yaml | kubectl apply -f -",
        deploy("chart")
    ));
    let node = |name| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
    let pod = |name, node| {
        let containers = json!([{"name": "main", "image": IMAGE}]);
        let spec =
            json!({"nodeName": node, "serviceAccountName": "ferrule", "containers": containers});
        let metadata = json!({"name": name, "annotations": {"owner": "tenant"}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    };
    lab.apply(&[node("here"), node("there"), pod("own", "here"), pod("foreign", "there")]);
    let as_holder_of = |flags: &str| {
        let token = lab.kubectl(&format!("create token ferrule {flags}"));
        format!("kubectl --token {token}")
    };
    let bound = as_holder_of("--bound-object-kind Pod --bound-object-name own");
    let write = |kubectl: &str, pod: &str, edit: &str| {
        format!(
            "kubectl get pod {pod} -o json | jq '{edit}' |
             {kubectl} replace --raw /api/v1/namespaces/default/pods/{pod}/status -f - 2>&1"
        )
    };
    // The server takes a moment to compile a new policy.
    control
        .until(&format!("({} || true) | grep 'of its own node'", write(&bound, "foreign", STATUS)));
    control.until(&write(&bound, "own", STATUS));

    let refused = |script: &str, expected: &str| {
        let output = control.run(script);
        assert!(!output.ok() && output.stdout.contains(expected), "{}", output.stdout);
    };
    refused(&write(&as_holder_of(""), "own", STATUS), "of its own node");
    for edit in [
        r#".status.podIP = "192.0.2.9""#,
        r#".status.phase = "Failed""#,
        r#".metadata.labels.app = "web""#,
        r#".metadata.finalizers = ["example.com/hold"]"#,
        r#".metadata.annotations.owner = "thief""#,
        r#".metadata.annotations["k8s.v1.cni.cncf.io/networks"] = "other""#,
        "del(.metadata.annotations.owner)",
    ] {
        refused(&write(&bound, "own", edit), "only the annotation");
    }
    for request in ["get pods", "get secrets", "delete pod own", "annotate pod own a=b"] {
        refused(&format!("{bound} {request} 2>&1"), "Forbidden");
    }
    lab.kubectl("delete node here there");
}
