//! The suite on a machine that others use too.

use ferrule_lab::Lab;

use crate::{OURS, OUT, state};

#[test]
#[ignore = "needs the lab: make test"]
fn ports_and_vfs_in_use_are_refused() {
    let lab = Lab::vm();
    let node = lab.node();
    let refuses = |ports: &str, reason: &str| {
        let end = node.run(&format!("hwtests run {ports} --bin-dir {OURS} --out {OUT} --only rig"));
        assert!(end.status == 2 && end.stderr.contains(reason), "{ports}: {}", end.stderr);
    };
    let before = state(node);
    refuses("--pf eth0", "eth0 carries the default route");
    refuses("--pf pf0 --peer eth0", "eth0 carries the default route");
    refuses("--pf eth1", "eth1 offers no VFs");
    refuses("--pf pf0 --peer pf0v1", "no cable is between");

    node.sh("ip address add 198.51.100.1/24 dev pf0v2");
    refuses("--pf pf0", "pf0v2 has the address 198.51.100.1");
    node.sh("ip netns add pod; ip link set pf0v2 netns pod");
    refuses("--pf pf0", "is in another network namespace");
    refuses("--pf pf1 --peer pf0", "is in another network namespace");
    node.sh("ip -n pod link set pf0v2 netns 1");
    assert_eq!(state(node), before);
}

mod slow {
    use serde_json::json;

    use super::*;

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_device_plugin_refuses_a_port_only_while_it_runs_or_a_claim_has_a_vf() {
        let lab = Lab::vm();
        let node = lab.node();
        let pool = json!({"resourceName": "fast_vfs", "selectors": {"pfNames": ["pf0"]}});
        node.sh("mkdir -p /var/lib/kubelet/plugins_registry");
        node.start_sriovdp(&json!({"resourceList": [pool]}), "");
        let files = "ls /run/k8s.cni.cncf.io/devinfo/dp/*-device.json";
        node.until(&format!("{files} /var/lib/kubelet/plugins_registry/*fast_vfs.sock"));
        let command = format!("hwtests run --pf pf0 --bin-dir {OURS} --out {OUT} --only rig");
        let end = node.run(&command);
        assert!(end.status == 2 && end.stderr.contains("a device plugin offers"), "{}", end.stderr);

        node.sh(&format!("systemctl stop sriovdp; {files}; {command}; {files}"));

        let device = json!({"id": node.vf(0, 3), "resource": "intel.com/sriov", "request": "vf"});
        let claim = json!({"uid": "u", "namespace": "a", "name": "b", "pod": "p", "bootId": "1", "devices": [device]});
        let record = "/var/lib/kubelet/plugins/sriovnetwork.k8snetworkplumbingwg.io/claims/u.json";
        node.write(record, &claim.to_string());
        let end = node.run(&command);
        assert!(end.status == 2 && end.stderr.contains("the claim a/b has it"), "{}", end.stderr);
    }
}
