//! The ways in which the Go plugin leaves a VF dirty.

use serde_json::json;

use crate::rig::{LEASES, RECORDS, Rig, settings};

#[test]
#[ignore = "needs the lab: make test"]
fn a_refused_option_or_a_bad_config_is_named_and_leaves_nothing() {
    let rig = Rig::new();
    let pod = rig.pod_on("a", 0, settings(10));
    let unreachable = json!({"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0", "gw": "203.0.113.1"}]});
    let cases: [(_, _, &[&str]); 9] = [
        (
            json!({"link_state": "enable"}),
            2,
            &[
                "network net",
                "link_state enable",
                "VF 0 of pf0",
                "driver igb",
                "Operation not supported",
            ],
        ),
        (json!({"min_tx_rate": 10}), 2, &["min_tx_rate 10", "driver igb", "Invalid argument"]),
        (
            json!({"vlanProto": "802.1ad"}),
            2,
            &["vlanProto 802.1ad", "driver igb", "Protocol not supported"],
        ),
        (
            json!({"mtu": 60000}),
            2,
            &["mtu 60000", "driver igbvf", "mtu greater than device maximum"],
        ),
        (
            json!({"ipam": unreachable}),
            7,
            &["route to 0.0.0.0/0 via 203.0.113.1", "Nexthop has invalid gateway"],
        ),
        (json!({"ipam": {"type": "dhcp"}}), 999, &["dhcp ADD", "dhcp.sock"]),
        (json!({"spoofchk": "enabled"}), 7, &["spoofchk", "\"enabled\""]),
        (json!({"deviceID": "0000:7f:00.0"}), 7, &["0000:7f:00.0 does not exist"]),
        (json!({"deviceID": null}), 7, &["VF pci addr is required", "resourceName"]),
    ];
    for (keys, code, words) in cases {
        let pod = pod.with(keys.clone());
        pod.fails("ADD", code, words);
        rig.assert_clean(&keys.to_string());
        pod.del();
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn what_the_workload_changed_is_restored_with_or_without_its_namespace() {
    let mut rig = Rig::new();
    rig.prepare(
        "ip link set pf0 vf 1 vlan 5 max_tx_rate 300; ip link set pf0v1 mtu 1600 alias spare",
    );
    let others = "for what in features ring coalesce; do ethtool --show-$what pf0v1; done; ethtool pf0v1 | grep -i 'message level'";
    let before = rig.sh(others);
    for (ending, keys) in
        [("path", json!({"trust": "on"})), ("empty", settings(11)), ("gone", settings(12))]
    {
        let mut pod = rig.pod_on("a", 1, keys);
        pod.add();
        pod.ip("link set net1 down
                link set net1 name mine address 02:00:00:00:00:99 mtu 1300 alias mine promisc on allmulticast on up
                link set mine arp off multicast off dynamic on txqueuelen 7 group 3 mode dormant
                link set mine gso_max_size 4000 gso_max_segs 9 broadcast 02:ff:ff:ff:ff:ff");
        // Linux 5.10 cannot remove an altname once its namespace has ended.
        if ending != "gone" || !rig.sh("uname -r").starts_with("5.") {
            pod.ip("link property add dev mine altname also-mine");
        }
        rig.sh("ip netns exec a sh -ec 'ethtool -K mine rx off gro off; ethtool -G mine rx 512
                ethtool -C mine rx-usecs 50; ethtool -s mine msglvl 0'");
        match ending {
            "empty" => pod.netns.clear(),
            "gone" => drop(rig.sh("ip netns delete a")),
            _ => {}
        }
        pod.del();
        rig.assert_clean(ending);
        assert_eq!(rig.sh(others), before, "{ending}");
        rig.sh("ip -all netns delete");
    }
    rig.sh("ip link set pf0 vf 1 vlan 0 max_tx_rate 0; ip link set pf0v1 mtu 1500 alias ''");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_dead_owners_vf_is_cleaned_for_the_next_and_its_late_del_harms_no_one() {
    let rig = Rig::new();
    // The IPAM plugin is down during the handover, so the first pod's record outlives it.
    rig.write("/tmp/bin/flaky", "#!/bin/sh\n[ ! -e /tmp/down ] && exec /opt/cni/bin/host-local\n");
    rig.sh("chmod +x /tmp/bin/flaky");
    let first = rig
        .pod_on("first", 2, settings(20))
        .with(json!({"ipam": {"type": "flaky", "subnet": "198.51.100.0/24"}}));
    first.add();
    let second =
        rig.pod_on("second", 2, json!({"vlan": 21, "mac": "02:00:00:00:00:21", "trust": "on"}));
    second.fails("ADD", 11, &["is already allocated", "pod lab/first"]);
    first.fails("ADD", 4, &["DEL must come before another ADD"]);

    rig.sh("ip netns delete first; touch /tmp/down");
    second.add();
    let port = rig.port(2);
    assert_eq!(
        [&port["vlan_list"], &port["spoofchk"], &port["rate"]["max_tx"]],
        [&json!([{"vlan": 21}]), &json!(true), &json!(0)]
    );
    assert_eq!(rig.leases(), ["198.51.100.2", "198.51.100.3"]);

    rig.sh("rm /tmp/down");
    for _late_and_later in 0..2 {
        first.del();
        assert_eq!(rig.port(2), port);
        assert_eq!(rig.leases(), ["198.51.100.3"]);
    }
    second.call("CHECK");
    second.del();
    rig.assert_clean("both DELs");
}

#[test]
#[ignore = "needs the lab: make test"]
fn clashing_names_and_altnames_block_neither_add_nor_del() {
    let mut rig = Rig::new();
    rig.prepare("ip link property add dev pf0v3 altname a-long-predictable-name altname net1 altname eth0-of-the-pod");
    let mut pod = rig.pod_on("a", 3, json!({"ipam": null}));
    pod.ip("link add pf0v3 type veth peer name eth0-of-the-pod\nlink property add dev pf0v3 altname net2");
    for taken in ["pf0v3", "net2"] {
        pod.ifname = taken.into();
        pod.fails("ADD", 4, &[&format!("the name {taken} is taken")]);
        pod.del();
    }
    pod.ifname = "net1".into();
    pod.add();
    assert_eq!(pod.link()["altnames"], json!(["enp1s0v3", "a-long-predictable-name"]));
    pod.ip("link property add dev net1 altname pf1");
    pod.del();
    rig.assert_clean("DEL");

    pod.add();
    rig.sh("ip link add pf0v3 type bridge; ip link add net1 type bridge");
    pod.del();
    let name = rig.sh(&format!("udevadm settle; ls /sys/bus/pci/devices/{}/net", rig.vf(3)));
    assert!(name.starts_with("dev"), "{name}");
    rig.sh(&format!(
        "ip link delete pf0v3; ip link delete net1; ip link set {name} name pf0v3
         ip link property del dev pf0v3 altname eth0-of-the-pod altname a-long-predictable-name"
    ));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_torn_record_or_lease_never_blocks_del() {
    let rig = Rig::new();
    let pod = rig.pod_on("a", 4, json!({"vlan": 50, "trust": "on"}));
    pod.add();
    rig.sh(&format!("truncate --size 0 {LEASES}/198.*"));
    pod.del();
    rig.assert_clean("DEL with an empty lease");

    for size in [0, 200] {
        pod.add();
        rig.sh(&format!("truncate --size {size} {RECORDS}/a-net1"));
        pod.del();
        // Only the record and udev knew the name, and DEL may come after udev.
        rig.sh(&format!(
            "udevadm settle; ip link set $(ls /sys/bus/pci/devices/{}/net) name pf0v4",
            rig.vf(4)
        ));
        rig.assert_clean(&format!("DEL with a record of {size} bytes"));
    }
}
