//! From the Go programs to Ferrule's images and back, with pods holding VFs and a ping running.

use ferrule_lab::{Lab, nad, peers, pod};
use serde_json::json;

use crate::release::{POOL, import, leftovers, pools};
use crate::slow::image_swap::{self, IMAGES};

fn run_go(lab: &Lab) {
    lab.node().write("/tmp/pools.json", &pools().to_string());
    lab.node().sh(
        "for plugin in multus sriov; do cp /tmp/go/$plugin /opt/cni/bin/.new; mv /opt/cni/bin/{.new,$plugin}; done
         /tmp/go/sriovdp -config-file /tmp/pools.json -logtostderr >/tmp/go.log 2>&1 &
         echo $! >/tmp/go.pid",
    );
    lab.enable_multus(&json!({}));
    lab.node().until("grep -q 'ListAndWatch.*send devices' /tmp/go.log");
    lab.wait_allocatable(lab.node(), POOL, 14);
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn swapping_go_for_ferrule_and_back_loses_no_packet() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let start = |name: &str| {
        lab.apply(&[pod(name, node, "vlan", &[(POOL, 1)])]);
        lab.wait_ready(&[name]);
    };
    let vlans = || node.sh("ip link | grep -c 'vlan 100' || true");
    import(&lab, &IMAGES);
    for program in ["multus", "sriov", "sriovdp"] {
        node.sh(&format!("install -D -t /tmp/go {}", lab.send(&peers().join(program))));
    }
    run_go(&lab);
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let config = json!({"cniVersion": "0.4.0", "type": "sriov", "vlan": 100, "ipam": ipam});
    lab.apply(&[nad("vlan", Some(POOL), &config)]);
    // One by one: under emulation Go's multus misses its own deadline when pods start together.
    ["left", "right", "by-go"].into_iter().for_each(start);

    let target = lab.network_status("right")[1]["ips"][0].as_str().unwrap().to_owned();
    lab.in_pod(
        "left",
        &format!(
            "ping -c 1 -w 30 {target}
         ping -i 0.1 -w 900 {target} >/tmp/ping 2>&1 &
         echo $! >/tmp/ping.pid"
        ),
    );

    node.sh("pid=$(</tmp/go.pid); kill $pid; while kill -0 $pid; do sleep 0.2; done");
    image_swap::start(&lab);
    assert_eq!(node.sh("ferrule status | grep -c 'default/vlan .* 198.51.100.'"), "3");
    start("by-ferrule");
    lab.delete_pods(&["by-go"]);
    assert_eq!(vlans(), "3");

    lab.kubectl("-n kube-system delete daemonsets --all --cascade=foreground");
    run_go(&lab);
    start("by-go-again");
    lab.delete_pods(&["by-ferrule"]);

    // The last request may be in flight, so look for gaps and not at ping's own count.
    let (replies, last) = {
        let ping = node.sh("kill $(</tmp/ping.pid); sed -n 's/.* bytes from .*icmp_seq=\\([0-9]*\\).*/\\1/p' /tmp/ping");
        (ping.lines().count(), ping.lines().last().unwrap().parse::<usize>().unwrap())
    };
    println!("{replies} of {last} pings were answered");
    assert!(replies == last && last > 100, "{replies} replies to {last} requests");
    lab.in_pod("left", &format!("ping -c 1 -w 5 {target}"));

    lab.delete_pods(&["left", "right", "by-go-again"]);
    assert_eq!(node.sh("ls /sys/class/net | grep -c '^pf.v'"), "14");
    assert_eq!((vlans(), leftovers(node)), ("0".into(), String::new()));
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn a_bond_made_by_bond_cni_outlives_a_port() {
    let lab = Lab::cluster(1);
    import(&lab, &["ferrule"]);
    lab.node().sh(&format!("install {} /opt/cni/bin/", lab.send(&peers().join("bond"))));
    crate::bond::outlives_a_port(&lab, "bond.yaml");
}
