//! For each of the lab's setups, a test of its name: that the node is what it claims, and what only it can show.

use ferrule_lab::{Lab, pod};
use serde_json::json;

#[test]
#[ignore = "needs the lab: make test-matrix"]
fn kernel_5_10() {
    let release = Lab::vm().node().sh("uname -r");
    assert!(release.starts_with("5.10."), "{release}");
}

#[test]
#[ignore = "needs the lab: make test-matrix"]
fn arm64() {
    assert_eq!(Lab::vm().node().sh("uname -m"), "aarch64");
}

#[test]
#[ignore = "needs the lab: make test-matrix"]
fn kubernetes_1_29() {
    let lab = Lab::cluster(1);
    let server = lab.control().json("kubectl get --raw /version");
    let kubelet = &lab.get("node/node1")["status"]["nodeInfo"]["kubeletVersion"];
    for version in [&server["gitVersion"], kubelet] {
        assert!(version.as_str().unwrap().starts_with("v1.29."), "{version}");
    }
}

#[test]
#[ignore = "needs the lab: make test-matrix"]
fn network_manager_manages_the_vfs() {
    let lab = Lab::vm();
    lab.node().until(
        "nmcli --terse --fields device,state device | tee /dev/stderr |
         grep -c '^pf.v.:disconnected' | grep -x 14",
    );
}

/// flannel's plugin is too old for STATUS, so the bridge plugin is the cluster network here.
#[test]
#[ignore = "needs the lab: make test-matrix"]
fn containerd_2_sends_status_which_reaches_the_cluster_network() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let runtime = lab.get("node/node1")["status"]["nodeInfo"]["containerRuntimeVersion"].take();
    assert!(runtime.as_str().unwrap().starts_with("containerd://2."), "{runtime}");
    println!("{runtime}, {}", node.sh("uname -r; /opt/cni/bin/bridge 2>&1"));

    node.write(
        "/opt/cni/bin/ailing",
        r#"#!/bin/sh
           [ "$CNI_COMMAND" = STATUS ] && [ -e /tmp/ailing ] || exec /opt/cni/bin/bridge
           echo '{"cniVersion": "1.1.0", "code": 50, "msg": "it ails"}'; exit 1"#,
    );
    node.sh("chmod +x /opt/cni/bin/ailing");
    let ipam = json!({"type": "host-local", "subnet": "10.244.1.0/24"});
    let bridge = json!({"cniVersion": "1.1.0", "name": "br", "type": "ailing", "ipam": ipam});
    lab.enable_multus(&json!({"cniVersion": "1.1.0", "delegates": [bridge]}));
    let says = |words: &str| {
        lab.control().until(&format!(
            r#"kubectl get node node1 -o jsonpath='{{.status.conditions[?(@.type=="Ready")].message}}' |
               tee /dev/stderr | grep '{words}'"#
        ));
    };
    node.sh("touch /tmp/ailing");
    says("it ails");
    node.sh("rm /tmp/ailing");
    says("posting ready status");

    lab.apply(&[pod("plain", node, "", &[])]);
    lab.wait_ready(&["plain"]);
    assert_eq!(lab.network_status("plain")[0]["name"], "br");
}
