//! What can happen to a VF while a pod has it.

use serde_json::{Value, json};

use crate::rig::{Rig, settings};

const RECREATE: &str =
    "cd /sys/class/net/pf1/device; echo 0 >sriov_numvfs; echo 7 >sriov_numvfs; udevadm settle";
const RELOAD: &str =
    "pf=$(basename $(readlink /sys/class/net/pf1/device)); cd /sys/bus/pci/drivers/igb
    echo $pf >unbind; echo $pf >bind; echo 7 >$pf/sriov_numvfs; udevadm settle; ip link set pf1 up";

#[test]
#[ignore = "needs the lab: make test"]
fn a_vf_that_was_made_anew_is_missed_by_doctor_and_left_alone_by_del() {
    let rig = Rig::new();
    for replace in [RECREATE, RELOAD] {
        let pod = rig.pod_on("a", 7, settings(30));
        pod.add();
        rig.sh(replace);
        rig.sh("ip link set pf1 vf 0 vlan 9; ip link set pf1v0 name hosts mtu 1400 up");
        let report = rig.run("ferrule doctor").stdout;
        assert!(report.contains("net1 of pod lab/a: the VF or its PF is gone"), "{report}");
        let rows = rig.json("ferrule status -o json");
        let of_pod: Vec<_> =
            rows.as_array().unwrap().iter().filter(|row| row["pod"] == "lab/a").collect();
        assert!(matches!(of_pod[..], [row] if row["interface"] == Value::Null), "{rows:#}");

        let hosts = || (rig.port(7), rig.sh("cat /sys/class/net/hosts/{mtu,flags,address}"));
        let before = hosts();
        pod.del();
        assert_eq!((hosts(), rig.leases()), (before, Vec::new()));
        rig.sh("ip netns delete a");
        rig.sh(RECREATE);
    }

    // The PF has just been reset, and takes no rate until it has link again.
    let pod = rig.pod_on("a", 7, json!({"max_tx_rate": 100}));
    rig.sh("ip link set pf1 down");
    pod.fails("ADD", 11, &["max_tx_rate 100", "while pf1 has no link"]);
    rig.sh(&format!("(sleep 1; ip link set pf1 up) & {}; wait", pod.script("ADD")));
    assert_eq!(rig.port(7)["rate"]["max_tx"], 100);
    pod.del();
}

#[test]
#[ignore = "needs the lab: make test"]
fn nothing_of_the_pods_stays_on_a_vf_that_was_reset_or_changed_its_driver() {
    let rig = Rig::new();
    let reset = format!("echo 1 >/sys/bus/pci/devices/{}/reset", rig.vf(7));
    // The driver at ADD, and those that follow. Where none does, the VF is reset.
    for drivers in [
        &["igbvf"][..],
        &["igbvf", "vfio-pci"],
        &["igbvf", "vfio-pci", "igbvf"],
        &["vfio-pci", "igbvf"],
    ] {
        rig.bind(7, drivers[0]);
        let (mut before, pod) = (rig.port(7), rig.pod_on("a", 7, settings(31)));
        pod.add();
        drivers[1..].iter().for_each(|driver| rig.bind(7, driver));
        rig.sh(if drivers.len() == 1 { &reset } else { "udevadm settle" });
        pod.del();
        let mut after = rig.port(7);
        [&mut before, &mut after].into_iter().for_each(|port| drop(port["address"].take()));
        assert_eq!((after, rig.leases()), (before, Vec::new()), "{drivers:?}");
        let links = rig.sh("ip netns delete a; ip link show");
        assert!(!links.contains(pod.config["mac"].as_str().unwrap()), "{drivers:?}: {links}");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_address_that_igb_only_mirrored_is_not_left_pinned() {
    let rig = Rig::new();
    let pod = rig.pod_on("a", 3, json!({"mac": "02:00:00:00:00:33"}));
    pod.add();
    pod.del();
    rig.assert_clean("DEL");
    rig.sh("own=$(</sys/class/net/pf0v3/address)
            ip link set pf0v3 address 02:00:00:00:00:34; ip link set pf0v3 address $own");
}
