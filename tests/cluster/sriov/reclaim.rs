//! What comes back without a DEL, what must not, and CHECK.

use serde_json::json;

use crate::rig::{LEASES, RECORDS, Rig, range_to, settings};

#[test]
#[ignore = "needs the lab: make test"]
fn a_namespace_that_outlives_its_path_keeps_its_address_until_it_ends() {
    let rig = Rig::new();
    let one_address = json!({"cniVersion": "1.1.0", "ipam": range_to(10)});
    let (old, new) = (
        rig.pod_on("old", 0, settings(70)).with(one_address.clone()),
        rig.pod_on("new", 1, one_address),
    );
    old.add();
    // An open descriptor, which gives no way in.
    rig.sh("exec 3</run/netns/old; sleep 120 >/dev/null 2>&1 & echo $! >/tmp/holder; ip netns delete old");
    new.fails("ADD", 11, &["no IP addresses available in range set: 198.51.100.10-198.51.100.10"]);
    new.fails("STATUS", 50, &["no IP addresses available"]);
    old.fails("DEL", 11, &["pf0v0 has not come back"]);
    assert_eq!(rig.port(0)["trust"], false);
    assert_eq!(rig.sh(&format!("cat {LEASES}/198.51.100.10")), "old\r\nnet1");

    rig.sh("kill $(</tmp/holder)");
    rig.await_netdev(&old);
    new.call("STATUS");
    assert_eq!(new.add()["ips"][0]["address"], "198.51.100.10/24");

    // A process inside keeps the VF from other pods, but leads DEL to it.
    rig.sh("ip netns exec new sh -c 'touch /tmp/inside; exec sleep 120' >/dev/null 2>&1 &");
    rig.until("test -e /tmp/inside && ip netns delete new");
    rig.pod_on("third", 1, json!({})).fails("ADD", 11, &["already allocated"]);
    new.del();
    rig.assert_clean("DEL");
}

#[test]
#[ignore = "needs the lab: make test"]
fn gc_frees_only_this_networks_unlisted_attachments() {
    let rig = Rig::new();
    let pod = |name, vf, network| rig.pod_on(name, vf, json!({"vlan": 80, "name": network}));
    let (listed, busy, other) =
        (pod("listed", 0, "net"), pod("busy", 1, "net"), pod("other", 2, "another"));
    for pod in [&listed, &busy, &other] {
        pod.add();
    }
    rig.write(&format!("{LEASES}/198.51.100.99"), "stranger\r\neth0");
    let expected = rig.state();

    let (unlisted, gone) = (pod("unlisted", 3, "net"), pod("gone", 4, "net"));
    unlisted.add();
    gone.add();
    rig.destroy(&gone);
    // As an ADD that is under way holds it.
    rig.sh(&format!("exec 3<{RECORDS}/pci/vf_lock/{}.lock; flock 3; sleep 120 >/dev/null 2>&1 & echo $! >/tmp/holder", rig.vf(1)));
    listed.gc(&["listed"]);
    rig.assert_state(&expected, "GC");

    rig.sh(&format!("kill $(</tmp/holder); rm {LEASES}/198.51.100.99"));
    other.del();
    listed.gc(&[]);
    rig.assert_clean("GC with nothing valid");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_record_of_an_earlier_boot_frees_its_address_and_touches_no_hardware() {
    let rig = Rig::new();
    let old = rig.pod_on("old", 0, json!({"vlan": 90}));
    old.add();
    rig.destroy(&old);
    rig.sh(&format!(
        "sed -i \"s/$(</proc/sys/kernel/random/boot_id)/an-earlier-boot/\" {RECORDS}/old-net1"
    ));

    let new = rig.pod_on("new", 1, json!({"name": "another"}));
    new.add();
    assert_eq!(rig.leases(), [""; 0]);
    assert_eq!(rig.port(0)["vlan_list"][0]["vlan"], 90);
    new.del();
    rig.sh("udevadm settle; ip link set pf0 vf 0 vlan 0");
    rig.assert_clean("the sweep");
}

#[test]
#[ignore = "needs the lab: make test"]
fn check_names_all_that_has_drifted() {
    let rig = Rig::new();
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "203.0.113.0/24"}]});
    let pod = rig.pod_on("a", 0, settings(100)).with(json!({"mtu": 1400, "ipam": ipam}));
    pod.fails("CHECK", 3, &["no record"]);
    pod.with(json!({"prevResult": pod.add()})).call("CHECK");

    pod.ip("address flush dev net1\nlink set net1 down\nlink set net1 address 02:00:00:00:00:99 mtu 1300 name mine");
    rig.sh(&format!("ip link set pf0 vf 0 vlan 101 spoofchk on max_tx_rate 0; rm {LEASES}/198.*"));
    let faults = [
        "vlan 100",
        "spoofchk off",
        "max_tx_rate 200",
        "now named mine",
        "is down",
        "MAC is 02:00:00:00:00:99",
        "MTU is 1300",
        "address 198.51.100.2/24",
        "route to 203.0.113.0/24",
        "lease of 198.51.100.2",
    ];
    pod.fails("CHECK", 999, &faults);
    pod.del();
    rig.assert_clean("DEL");
}
