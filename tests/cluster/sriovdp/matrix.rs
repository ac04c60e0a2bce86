//! `sriovdp` on a node that has no kubelet. `hwtests` stands in for one.

use ferrule_lab::Lab;

#[test]
#[ignore = "needs the lab: make test-matrix"]
fn arm64_pools_are_offered_and_their_vfio_devices_open() {
    let lab = Lab::vm();
    let node = lab.node();
    node.sh("modprobe vfio-pci
             hwtests run --pf pf0 --bin-dir /usr/local/bin --out /tmp/report --only discovery,allocate");
    let verdicts = node.sh(r#"jq -r '.checks[] | "\(.id) \(.verdict)"' /tmp/report/report.json"#);
    assert_eq!(verdicts, "discovery pass\nallocate pass");
}
