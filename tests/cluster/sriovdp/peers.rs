//! Beside Go's plugin.

use ferrule_lab::{Lab, peers, pod};
use serde_json::json;

use crate::{EVENTS_ONLY, config, pid, sh, variables};

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn a_container_gets_the_same_bytes_from_either_plugin() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let go = lab.send(&peers().join("sriovdp"));
    let pools = config(json!([
        {"resourceName": "same_vfio", "selectors": {"drivers": ["vfio-pci"]}, "additionalInfo": {"*": {"k": "<é&\">"}}},
        {"resourceName": "same_net", "selectors": {"pfNames": ["pf1#2-3"]}},
    ]));
    node.write("/etc/pcidp/config.json", &pools.to_string());
    let observe = |name| {
        lab.apply(&[pod(name, node, "", &[("intel.com/same_vfio", 1), ("intel.com/same_net", 2)])]);
        lab.wait_ready(&[name]);
        let pid = pid(&lab, name);
        let mut seen = variables(node, &pid);
        // The kubelet asks for the two VFs in any order.
        seen.retain(|variable| !variable.starts_with("PCIDEVICE_INTEL_COM_SAME_NET="));
        seen.push(
            node.sh(&format!(
                "ls /proc/{pid}/root/dev/vfio; tail /run/k8s.cni.cncf.io/devinfo/dp/*"
            )),
        );
        lab.delete_pods(&[name]);
        seen
    };

    let start = format!("to_vfio {}; {go} -logtostderr >/tmp/go.log 2>&1 & echo $!", node.vf(0, 0));
    let process = sh(node, &start);
    sh(node, "offered same_vfio 1; offered same_net 2");
    // Go learns a device's `dev-mount` only after it has answered that device's first allocation.
    assert!(!observe("first").concat().contains("dev-mount"));
    let theirs = observe("theirs");
    sh(node, &format!("kill {process}; while kill -0 {process}; do sleep 0.1; done"));

    node.start_sriovdp(&pools, EVENTS_ONLY);
    sh(node, "until get readyz; do sleep 0.1; done");
    assert_eq!(observe("ours"), theirs);
}
