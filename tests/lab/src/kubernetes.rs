//! Kubernetes objects for tests, and ways to watch them.

use serde_json::{Value, json};

use crate::host::quote;
use crate::lab::Lab;
use crate::layout;
use crate::node::Node;

/// The image that every node has: a static busybox that sleeps.
pub const IMAGE: &str = "lab.test/busybox:1";

/// A pod for `node`, with a networks annotation (none if empty) and device requests.
pub fn pod(name: &str, node: &Node, networks: &str, devices: &[(&str, u32)]) -> Value {
    let limits: Value = devices.iter().map(|&(resource, count)| (resource, count)).collect();
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": node.name()},
            "automountServiceAccountToken": false,
            // Zero would remove the object before the kubelet has torn the pod down.
            "terminationGracePeriodSeconds": 1,
            "containers": [{
                "name": "main",
                "image": IMAGE,
                "command": ["sh", "-c", "trap exit TERM; sleep inf & wait"],
                "resources": {"limits": limits},
            }],
        },
    });
    if !networks.is_empty() {
        pod["metadata"]["annotations"] = json!({"k8s.v1.cni.cncf.io/networks": networks});
    }
    pod
}

/// A NetworkAttachmentDefinition, whose devices come from `resource` if there is one.
pub fn nad(name: &str, resource: Option<&str>, config: &Value) -> Value {
    let mut nad = json!({
        "apiVersion": "k8s.cni.cncf.io/v1",
        "kind": "NetworkAttachmentDefinition",
        "metadata": {"name": name},
        "spec": {"config": config.to_string()},
    });
    if let Some(resource) = resource {
        nad["metadata"]["annotations"] = json!({"k8s.v1.cni.cncf.io/resourceName": resource});
    }
    nad
}

/// Pods are named within the `default` namespace.
impl Lab {
    /// Runs `kubectl` with these arguments, which a shell splits.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.control().sh(&format!("kubectl {arguments}"))
    }

    /// One object, such as `pod/a`.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.control().json(&format!("kubectl get {object} -o json"))
    }

    /// Creates or updates objects, in order.
    #[track_caller]
    pub fn apply(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.control().sh_with("kubectl apply --validate=false -f -", &list.to_string());
    }

    /// Adds the NAD type, and gives `pki/multus.kubeconfig` in the shared folder upstream's rights.
    pub fn admit_multus(&self) {
        let manifest = layout::sources().join("manifests/multus.yaml");
        self.kubectl(&format!("apply --validate=false -f {}", quote(&manifest.to_string_lossy())));
        self.control().until("kubectl get network-attachment-definitions");
    }

    /// Puts multus in front of flannel on every node, with `overrides` merged into its config.
    pub fn enable_multus(&self, overrides: &Value) {
        self.admit_multus();
        let flannel: Value = serde_json::from_str(include_str!("../guest/10-flannel.conflist"))
            .expect("the lab's flannel config is JSON");
        let mut config = json!({
            "cniVersion": "0.4.0",
            "name": "multus-cni-network",
            "type": "multus",
            "kubeconfig": "/lab/pki/multus.kubeconfig",
            "delegates": [flannel],
        });
        for (key, value) in overrides.as_object().expect("overrides are an object") {
            config[key] = value.clone();
        }
        self.on_each_node(|node| node.write("/etc/cni/net.d/00-multus.conf", &config.to_string()));
    }

    /// Waits until the scheduler sees `count` of a resource on a node.
    #[track_caller]
    pub fn wait_allocatable(&self, node: &Node, resource: &str, count: u32) {
        // The Node may still have an earlier test's count, of a name that this kubelet does not know.
        if count > 0 {
            node.until(&format!(
                "grep -qF {} /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
                quote(&format!(r#""{resource}":["#))
            ));
        }
        self.control().until(&format!(
            "kubectl get node {} -o json | jq .status.allocatable | tee /dev/stderr |
             jq -e --arg resource {} '(.[$resource] // \"0\") == \"{count}\"'",
            node.name(),
            quote(resource)
        ));
    }

    /// Waits until these pods are ready.
    #[track_caller]
    pub fn wait_ready(&self, pods: &[&str]) {
        self.kubectl(&format!("wait --for=condition=Ready --timeout=-1s pod {}", pods.join(" ")));
    }

    /// Deletes pods, and returns when the kubelet has torn them down.
    #[track_caller]
    pub fn delete_pods(&self, pods: &[&str]) {
        self.kubectl(&format!("delete pod {}", pods.join(" ")));
    }

    /// A pod's `network-status` annotation.
    #[track_caller]
    pub fn network_status(&self, pod: &str) -> Value {
        let object = self.get(&format!("pod/{pod}"));
        let text = &object["metadata"]["annotations"]["k8s.v1.cni.cncf.io/network-status"];
        let text = text.as_str().unwrap_or_else(|| panic!("pod {pod} has no network-status"));
        serde_json::from_str(text).expect("network-status is JSON")
    }

    /// Runs a script with the node's tools in a running pod's network namespace.
    /// It is much quicker than `kubectl exec`.
    #[track_caller]
    pub fn in_pod(&self, pod: &str, script: &str) -> String {
        let object = self.get(&format!("pod/{pod}"));
        let node = self.nodes().iter().find(|node| object["spec"]["nodeName"] == node.name());
        let container = object["status"]["containerStatuses"][0]["containerID"].as_str();
        let (Some(node), Some(container)) = (node, container) else {
            panic!("pod {pod} is not running")
        };
        let task = container.trim_start_matches("containerd://");
        node.sh(&format!(
            "pid=$(</run/containerd/io.containerd.runtime.v2.task/k8s.io/{task}/init.pid)
             nsenter --target $pid --net bash -euo pipefail -c {}",
            quote(script)
        ))
    }
}
