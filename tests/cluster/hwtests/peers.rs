//! The suite on Go's programs.

use ferrule_lab::{Lab, peers};

use crate::Run;

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn gos_plugin_passes_traffic_and_fails_roll_back_and_clean_up() {
    let lab = Lab::vm();
    let node = lab.node();
    let [sriov, sriovdp] = ["sriov", "sriovdp"].map(|name| lab.send(&peers().join(name)));
    node.sh(&format!("modprobe vfio-pci; mkdir /tmp/go; cp {sriov} {sriovdp} /tmp/go"));
    let run = Run::new(node, "/tmp/go", "--peer eth1 --quick --only discovery,vlan-qos,cleanup");
    assert_eq!((run.verdicts()["discovery"], run.verdicts()["vlan-qos"]), ("pass", "pass"));
    for (id, fault) in [
        ("rollback", "VF 0 vlan is 100, was 0"),
        ("crash-cleanup", "DEL restores a VF whose namespace is gone"),
        ("crash-cleanup", "vlan 200 after a former owner's DEL"),
        ("restore", "the workload's changes"),
        ("vfio-settings", "DEL succeeds"),
    ] {
        let broken = run.broken(id);
        assert!(broken.iter().any(|text| text.contains(fault)), "{id}: {broken:#?}");
    }
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn gos_multus_and_plugin_pass_the_full_stack() {
    let lab = Lab::vm();
    let [sriov, multus] = ["sriov", "multus"].map(|name| lab.send(&peers().join(name)));
    lab.node().sh(&format!("mkdir /tmp/go; cp {sriov} {multus} /tmp/go"));
    let run = Run::new(lab.node(), "/tmp/go", "--peer eth1 --quick --only full-stack");
    assert_eq!(run.verdicts()["full-stack"], "pass", "{}", run.check("full-stack"));
}
