//! Mistakes that still give a running pod: the pod's events and `doctor` name them.

use ferrule_lab::{Lab, nad, pod};
use serde_json::{Value, json};

use crate::release::{POOL, assert_finds, doctor, leftovers};

#[test]
#[ignore = "needs the lab: make test"]
fn a_pod_that_runs_wrongly_is_told_so_and_doctor_finds_it() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let selectors = json!({"pfNames": ["pf1#0-1"], "driver": ["igbvf"]});
    let pools = json!({"resourceList": [{"resourceName": "sriov", "selectors": selectors}]});
    node.start_sriovdp(&pools, "");
    lab.enable_multus(&json!({}));
    let config = json!({
        "cniVersion": "1.0.0", "name": "slips", "type": "sriov", "vlan": 7, "spoofcheck": "off", "mtu": 9000,
        "ipam": {"type": "static", "addresses": [{"address": "198.51.100.5/24"}]},
    });
    lab.wait_allocatable(node, POOL, 2);
    let [a, b] = ["a", "b"].map(|name| pod(name, node, "slips", &[(POOL, 1)]));
    lab.apply(&[nad("slips", Some(POOL), &config), a, b]);
    lab.wait_ready(&["a", "b"]);
    let events = lab.kubectl("get events --field-selector type=Warning,reason=NetworkConfig");
    for part in [r#"did you mean "spoofchk"?"#, "mtu 9000 is above the 1500 of pf1"] {
        assert_eq!(events.matches(part).count(), 2, "{events}");
    }

    node.sh("ip link set pf1 vf 0 vlan 8");
    let report = doctor(node, "");
    assert_finds(&report, "pools", &[r#"did you mean "drivers"?"#]);
    assert_finds(&report, "networks", &[r#"network default/slips: unknown key "spoofcheck""#]);
    assert_finds(&report, "addresses", &["default/a and default/b both have 198.51.100.5"]);
    assert_finds(&report, "interfaces", &["vlan", "mtu 9000 is above"]);
    assert_finds(&report, "disk", &[]);
    let full = node.json(
        "unshare --mount bash -ec 'mount -t tmpfs -o size=4k full /var/lib/cni
             head -c 4096 /dev/zero >/var/lib/cni/ballast; ferrule doctor -o json || [ $? = 1 ]'",
    );
    assert_finds(
        &full,
        "disk",
        &["/var/lib/cni/multus", "/var/lib/cni/sriov", "/var/lib/cni/networks"],
    );

    node.sh("echo 0 >/sys/class/net/pf1/device/sriov_numvfs");
    assert_finds(
        &doctor(node, ""),
        "interfaces",
        &["net1 of pod default/a", "net1 of pod default/b"],
    );
    let status = node.json("ferrule status -o json");
    let rows = status.as_array().unwrap().iter().filter(|row| !row["pod"].is_null());
    assert_eq!(rows.map(|row| &row["interface"]).collect::<Vec<_>>(), [&Value::Null; 2]);
    lab.delete_pods(&["a", "b"]);
    assert_eq!(leftovers(node), "");
}
