//! udev names a VF when it appears, and again each time that it returns from a pod.

use serde_json::json;

use crate::rig::{Rig, settings};

#[test]
#[ignore = "needs the lab: make test"]
fn del_and_udev_agree_on_a_returned_vf_whichever_is_first() {
    let rig = Rig::new();
    assert!(rig.state().contains("altname enp1s0v0"), "udev gives no alternative names");
    let pod = rig.pod_on("a", 0, settings(30));
    let (add, del) = (format!("{} >/dev/null", pod.script("ADD")), pod.script("DEL"));

    rig.sh(&format!(
        "{add}; udevadm control --stop-exec-queue; {del}; udevadm control --start-exec-queue"
    ));
    rig.assert_clean("DEL, and then udev");

    rig.sh(&format!("for _ in 1 2 3 4 5; do {add}; {del}; done"));
    rig.assert_clean("both at once");

    pod.add();
    rig.destroy(&pod);
    rig.sh("udevadm settle; ip link show pf0v0");
    pod.del();
    rig.assert_clean("udev, and then DEL");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_vf_that_udev_has_yet_to_name_does_not_get_the_kernels_name_back() {
    let rig = Rig::new();
    let pod = rig.pod_on("a", 1, json!({"vlan": 31}));
    let vf = rig.vf(1);
    rig.sh(&format!(
        "udevadm control --stop-exec-queue
         cd /sys/bus/pci/drivers/igbvf; echo {vf} >unbind; echo {vf} >bind; ls -d {vf}/net/eth*
         (sleep 3; udevadm control --start-exec-queue) &
         {}; wait",
        pod.script("ADD")
    ));
    rig.destroy(&pod);
    rig.sh("udevadm settle");
    pod.del();
    let link = rig.json("udevadm settle; ip -json link show pf0v1")[0].take();
    assert!(link["altnames"].as_array().unwrap().contains(&json!("enp1s0v1")), "{link}");
}
