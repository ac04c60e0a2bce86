//! What the Go plugin can do.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::rig::{LEASES, RECORDS, Rig, WIRE_LIMIT, range_to, settings};

#[test]
#[ignore = "needs the lab: make test"]
fn every_option_reaches_the_pf_and_the_pod_and_is_undone() {
    let rig = Rig::new();
    let mac = "02:00:00:00:0a:01";
    let ipam = json!({
        "type": "host-local",
        "ranges": [[{"subnet": "2001:db8::/64"}], [{"subnet": "198.51.100.0/24", "rangeStart": "198.51.100.20"}]],
        "routes": [
            {"dst": "0.0.0.0/0"},
            {"dst": "203.0.113.0/25", "gw": "198.51.100.9", "priority": 7, "table": 77, "mtu": 1300, "advmss": 1200},
            {"dst": "203.0.113.128/25", "scope": 253},
            {"dst": "2001:db8:1::/48"},
        ],
    });
    let keys = json!({
        "vlan": "100", "vlanQos": 3, "vlanProto": "802.1Q", "mac": "02-00-00-00-0A-01", "spoofchk": "OFF", "trust": true,
        "max_tx_rate": 100, "link_state": "auto", "mtu": 1400, "ipam": ipam, "logLevel": "debug", "logFile": "/tmp/log/sriov",
    });
    let a = rig.pod_on("a", 0, keys);
    let result = a.add();
    assert_eq!(
        result["interfaces"],
        json!([{"name": "net1", "mac": mac, "mtu": 1400, "sandbox": a.netns, "pciID": rig.vf(0)}])
    );
    assert_eq!(
        result["ips"],
        json!([
            {"interface": 0, "address": "2001:db8::2/64", "gateway": "2001:db8::1"},
            {"interface": 0, "address": "198.51.100.20/24", "gateway": "198.51.100.1"},
        ])
    );
    assert_eq!(result["routes"], ipam["routes"]);
    let port = rig.port(0);
    assert_eq!(port["vlan_list"], json!([{"vlan": 100, "qos": 3}]));
    assert_eq!(
        [&port["address"], &port["spoofchk"], &port["trust"], &port["rate"]["max_tx"]],
        [&json!(mac), &json!(false), &json!(true), &json!(100)]
    );
    let routes = a.ip("route show table all");
    for route in [
        "default via 198.51.100.1 dev net1",
        "203.0.113.0/25 via 198.51.100.9 dev net1 table 77 metric 7 mtu 1300 advmss 1200",
        "203.0.113.128/25 dev net1 scope link",
        "2001:db8:1::/48 via 2001:db8::1 dev net1",
    ] {
        assert!(routes.contains(route), "{route} is not in\n{routes}");
    }
    assert_eq!(
        rig.sh(&format!("cat {LEASES}/2001:db8::2 {RECORDS}/pci/{}", rig.vf(0))),
        "a\r\nnet1/run/netns/a"
    );
    assert_eq!(
        rig.sh("ip netns exec a cat /proc/sys/net/ipv{4/conf/net1/arp,6/conf/net1/ndisc}_notify"),
        "1\n1"
    );
    assert!(
        rig.sh("cat /tmp/log/sriov")
            .contains("containerID=a netns=/run/netns/a ifname=net1: setting vlan 100")
    );

    // A VF whose entry on the PF was cleared receives nothing until it is reset.
    rig.sh("ip link set pf1 vf 0 mac 00:00:00:00:00:00");
    let b = rig.pod_on("b", 7, json!({"vlan": 100, "ipam": ipam}));
    b.add();
    b.reaches(&result);
    b.reaches(&json!({"ips": [result["ips"][1]]}));
    let twin = rig.pod_on("twin", 8, json!({"name": "twin", "vlan": 100, "ipam": ipam}));
    twin.fails("ADD", 11, &["another host on the link has 2001:db8::2"]);
    a.call("CHECK");
    a.del();
    b.del();
    b.del();
    // The entry that the VF has filled in again stays, or the VF would be deaf for its next user.
    rig.assert_clean("DEL");
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_untrusted_vf_gets_its_mac_and_announces_itself_with_it() {
    let rig = Rig::new();
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": "198.51.100.0/24"}], [{"subnet": "2001:db8::/64"}]]});
    let mut pod = rig.pod_on(
        "a",
        1,
        json!({"mac": "02:00:00:00:00:01", "vlan": 7, "spoofchk": "ON", "ipam": ipam}),
    );
    pod.args += ";MAC=02:00:00:00:00:02";
    assert_eq!(pod.add()["interfaces"][0]["mac"], "02:00:00:00:00:02");
    pod.del();

    rig.sh("tcpdump -i eth1 -Q in -enlv --immediate-mode 'vlan 7 and (arp or icmp6)' >/tmp/wire 2>/tmp/listening &
            echo $! >/tmp/tcpdump.pid");
    rig.until("grep -q listening /tmp/listening");
    let pod = pod.with(json!({"runtimeConfig": {"mac": "02:00:00:00:00:03"}}));
    assert_eq!(pod.add()["interfaces"][0]["mac"], "02:00:00:00:00:03");
    let port = rig.port(1);
    assert_eq!(
        [&port["address"], &port["spoofchk"], &port["trust"]],
        [&json!("02:00:00:00:00:03"), &json!(true), &json!(false)]
    );
    rig.within(WIRE_LIMIT).until(
        r"cat /tmp/wire >&2
          grep -q '02:00:00:00:00:03 > ff:ff:ff:ff:ff:ff.*who-has 198.51.100.3 .*tell 198.51.100.3' /tmp/wire
          grep -q '02:00:00:00:00:03 > 33:33:00:00:00:01.*hlim 255.*sum ok.*advertisement.*tgt is 2001:db8::3, Flags \[override\]' /tmp/wire",
    );
    rig.sh("kill $(</tmp/tcpdump.pid)");
    pod.del();
    rig.assert_clean("DEL");
}

#[test]
#[ignore = "needs the lab: make test"]
fn static_and_dhcp_are_executed_and_a_failed_del_is_finished_by_the_next() {
    let rig = Rig::new();
    let ipam = json!({"type": "static", "addresses": [{"address": "203.0.113.1/24"}], "dns": {"domain": "lab.test"}});
    let server = rig.pod_on("server", 0, json!({"vlan": 30, "ipam": ipam}));
    let server_result = server.add();
    assert_eq!(server_result["dns"], json!({"domain": "lab.test"}));
    let start_daemon = || {
        rig.sh("rm -f /run/cni/dhcp.sock; /opt/cni/bin/dhcp daemon >>/tmp/dhcp.log 2>&1 & echo $! >/tmp/dhcp.pid");
        rig.until("test -S /run/cni/dhcp.sock");
    };
    rig.sh("ip netns exec server dnsmasq --conf-file=/dev/null --port=0 --no-ping --interface=net1 --user=root \
            --dhcp-range=203.0.113.50,203.0.113.50 --dhcp-leasefile=/tmp/leases --pid-file=/tmp/dnsmasq.pid");
    start_daemon();

    let client = rig.pod_on("client", 7, json!({"vlan": 30, "ipam": {"type": "dhcp"}}));
    assert_eq!(client.add()["ips"][0]["address"], "203.0.113.50/24");
    assert!(client.ip("route show").contains("default via 203.0.113.1 dev net1"));
    client.reaches(&server_result);
    rig.sh("grep 203.0.113.50 /tmp/leases");
    client.del();
    rig.within(WIRE_LIMIT).until("test ! -s /tmp/leases");

    client.add();
    rig.sh("kill $(</tmp/dhcp.pid)");
    rig.until("! kill -0 $(</tmp/dhcp.pid)");
    client.fails("DEL", 999, &["dhcp DEL"]);
    rig.sh(&format!("test -e {RECORDS}/client-net1; ip link show pf1v0"));
    start_daemon();
    client.del();
    server.del();
    rig.assert_clean("the retried DEL");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_userspace_vf_is_set_up_through_its_pf_and_its_first_del_succeeds() {
    let mut rig = Rig::new();
    rig.bind(5, "vfio-pci");
    rig.bind(6, "uio_pci_generic");
    rig.prepare("true");
    let own_mac = rig.port(5)["address"].take();
    let pods = [("vfio", 5), ("uio", 6)].map(|(name, vf)| {
        let pod = rig.pod_on(name, vf, settings(vf)).with(json!({"ipam": range_to(11)}));
        let result = pod.add();
        assert_eq!(
            [&result["interfaces"][0]["mac"], &result["interfaces"][0]["mtu"]],
            [&pod.config["mac"], &json!(1500)]
        );
        assert_eq!(result["ips"][0]["address"], format!("198.51.100.{}/24", vf + 5));
        assert_eq!(rig.port(vf)["vlan_list"][0]["vlan"], vf);
        pod.call("CHECK");
        pod
    });
    let next = rig.pod_on("next", 5, json!({"vlan": 9, "ipam": range_to(11)}));
    next.fails("ADD", 11, &["already allocated", "lab/vfio"]);
    pods[1].del();
    pods[1].add();

    // With no netdev to come back, a lost namespace proves nothing until the VF is assigned again.
    rig.sh("ip netns delete vfio");
    next.with(json!({"deviceID": rig.vf(0)})).fails("ADD", 11, &["no IP addresses available"]);
    assert_eq!(next.add()["interfaces"][0]["mac"], own_mac);
    assert_eq!(rig.port(5)["trust"], false);
    next.del();
    pods[1].del();
    rig.assert_clean("DEL");
}

#[test]
#[ignore = "needs the lab: make test"]
fn all_vfs_are_added_and_deleted_at_once() {
    let rig = Rig::new();
    // Half are named, as by the kubelet, and half are picked from their PF.
    let keys = |vf| if vf < 7 { json!({"deviceID": rig.vf(vf)}) } else { json!({"master": "pf1"}) };
    let pods: Vec<_> = (0..14)
        .map(|vf| {
            rig.pod_without_netns(&format!("p{vf}"), keys(vf))
                .with(json!({"vlan": 40, "ipam": range_to(23)}))
        })
        .collect();
    let at_once = |verb| {
        let jobs: String = pods
            .iter()
            .map(|pod| format!("{} >/tmp/{} & jobs+=($!)\n", pod.script(verb), pod.name))
            .collect();
        rig.sh(&format!("{jobs} for job in ${{jobs[@]}}; do wait $job || {{ cat /tmp/p*; false; }}; done; cat /tmp/p*"))
    };
    rig.sh("printf 'netns add p%s\\n' {0..13} | ip -batch -");
    let results: Vec<Value> =
        at_once("ADD").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for pointer in ["/ips/0/address", "/interfaces/0/pciID"] {
        let distinct: HashSet<_> =
            results.iter().map(|result| result.pointer(pointer).unwrap()).collect();
        assert_eq!(distinct.len(), 14, "{pointer}");
    }
    pods[13].reaches(&results[0]);
    rig.pod("late", json!({"master": "pf1"})).fails("ADD", 11, &["master pf1 has no free VF"]);
    at_once("DEL");
    rig.assert_clean("DEL");
}
