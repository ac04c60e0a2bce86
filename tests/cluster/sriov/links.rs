//! The 2018 dialect, and devices that have no PF.

use serde_json::{Value, json};

use crate::rig::{RECORDS, Rig};

fn of_2018(keys: Value) -> Value {
    let mut config =
        json!({"cniVersion": null, "name": null, "dns": {"nameservers": ["198.51.100.53"]}});
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    config
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_vlan_sub_interface_is_lent_and_made_again_if_it_dies() {
    let mut rig = Rig::new();
    rig.prepare("ip link add link eth1 name eth1.101 mtu 1400 up type vlan id 101 egress-qos-map 2:5 loose_binding on");
    let pod = rig.pod("a", of_2018(json!({"master": "eth1.101", "pfOnly": true})));
    let dns = json!({"nameservers": ["198.51.100.53"]});
    assert_eq!(
        pod.add(),
        json!({"cniVersion": "0.1.0", "ip4": {"ip": "198.51.100.2/24", "gateway": "198.51.100.1"}, "dns": dns})
    );
    let next = rig.pod("b", pod.config.clone()).with(of_2018(json!({})));
    next.fails("ADD", 11, &["link eth1.101 is already allocated"]);

    let mut far = rig.pod("far", of_2018(json!({"master": "pf0"})));
    far.args += ";VLAN=101";
    pod.reaches(&json!({"ips": [{"address": far.add()["ip4"]["ip"]}]}));
    far.del();
    pod.del();
    rig.assert_clean("DEL");

    pod.add();
    rig.sh("ip netns delete a");
    next.add();
    rig.sh("ip netns delete b");
    next.del();
    pod.del();
    rig.assert_clean("two lost namespaces");

    // The 2018 plugin left no record of the pods that it attached.
    let old = rig.pod("old", pod.config.clone()).with(of_2018(json!({})));
    rig.sh("ip link set eth1.101 netns old name net1");
    old.del();
    rig.sh("ip link set eth1.101 up");
    rig.assert_clean("DEL with no record");
}

#[test]
#[ignore = "needs the lab: make test"]
fn master_picks_a_vf_that_neither_the_kubelet_nor_the_host_has() {
    let mut rig = Rig::new();
    rig.write(
        &format!("/run/k8s.cni.cncf.io/devinfo/dp/example.com-pool-{}-device.json", rig.vf(0)),
        "{}",
    );
    rig.prepare("ip address add 203.0.113.1/24 dev pf0v1");
    let mut pod = rig.pod("a", json!({"master": "pf0"}));
    assert_eq!(pod.add()["interfaces"][0]["pciID"], rig.vf(2));
    pod.del();

    pod.args = "VF=5;VLAN=12;MAC=02:00:00:00:00:12".into();
    assert_eq!(pod.add()["interfaces"][0]["pciID"], rig.vf(5));
    let port = rig.port(5);
    assert_eq!(
        [&port["vlan_list"][0]["vlan"], &port["address"]],
        [&json!(12), &json!("02:00:00:00:00:12")]
    );
    pod.del();

    for (args, words) in
        [("VF=1", "carries the host's address 203.0.113.1/24"), ("VF=7", "has no VF 7")]
    {
        pod.args = args.into();
        pod.fails("ADD", 7, &[words]);
    }
    pod.with(json!({"master": "eth1"})).fails("ADD", 7, &["has no VFs", "pfOnly"]);
    rig.assert_clean("DEL");
    rig.sh("ip address flush dev pf0v1");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_device_with_no_pf_is_lent_unless_the_host_needs_it() {
    let rig = Rig::new();
    let address = |link| {
        rig.sh(&format!(
            "realpath /sys/class/net/{link}/device | grep -o '0000:..:..[.].' | tail -1"
        ))
    };
    let pod = rig.pod(
        "a",
        json!({"deviceID": address("eth1"), "vlan": 0, "mac": "02:00:00:00:00:77", "mtu": 1400}),
    );
    pod.with(json!({"trust": "on"})).fails("ADD", 2, &["trust on needs the PF"]);
    let result = pod.add();
    assert_eq!(
        [&pod.link()["address"], &pod.link()["mtu"]],
        [&json!("02:00:00:00:00:77"), &json!(1400)]
    );

    let on_vf = rig.pod_on("b", 7, json!({}));
    on_vf.add();
    on_vf.reaches(&result);
    let whole = |link| rig.pod_without_netns("c", json!({"master": link, "pfOnly": true}));
    rig.sh("ip netns add c; ip link add br0 type bridge; ip link add v0 master br0 type veth peer name v1");
    whole("pf1").fails("ADD", 7, &["its VF 0 is in use"]);
    whole("pf1").with(json!({"deviceID": address("pf1")})).fails("ADD", 7, &["its VF 0 is in use"]);
    whole("v0").fails("ADD", 7, &["enslaved to br0"]);
    rig.sh("ip link set v0 nomaster up; ip link set v1 up; ip route add 203.0.113.0/24 dev v0");
    whole("v0").fails("ADD", 7, &["carries the host's route to 203.0.113.0/24"]);
    rig.sh("ip link delete br0; ip link delete v0; ip netns delete a");
    on_vf.del();
    pod.del();
    rig.assert_clean("DEL");

    let pf = whole("pf1").with(json!({"ipam": null}));
    let expected = address("pf1");
    assert_eq!(pf.add()["interfaces"][0]["pciID"], expected);
    pf.del();
    rig.sh(&format!("ip link show pf1 up | grep -q 'vf 6'; test ! -e {RECORDS}/c-net1"));
}
