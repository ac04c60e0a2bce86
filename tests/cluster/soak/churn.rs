//! Pods come and go through the kubelet while each program on their path restarts in turn.

use std::collections::HashSet;

use ferrule_lab::{Lab, Node, nad, pod};
use serde_json::json;

const POOL: &str = "intel.com/sriov";
const PODS: [&str; 4] = ["a", "b", "c", "d"];
const STATE: &str = ". /lab/guest/cards.sh; card_state";
/// Allocator noise. One leaked connection per round would show in the descriptors.
const RSS_SLACK_KIB: u64 = 512;

pub(crate) fn run(rounds: usize) {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let before = node.sh(STATE);
    let pools =
        json!({"resourceList": [{"resourceName": "sriov", "selectors": {"drivers": ["igbvf"]}}]});
    node.start_sriovdp(&pools, "");
    lab.enable_multus(&json!({}));
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let config = json!({"cniVersion": "1.0.0", "type": "sriov", "vlan": 100, "ipam": ipam});
    lab.apply(&[nad("fast", Some(POOL), &config)]);

    // The plugin itself restarts only in the first rounds, so that one process sees all the rest.
    let victims = ["sriovdp"; 2]
        .into_iter()
        .chain(["kubelet", "containerd", "API server"].into_iter().cycle());
    let mut footprints = Vec::new();
    for (round, victim) in victims.take(rounds).enumerate() {
        lab.wait_allocatable(node, POOL, 14);
        lab.apply(&PODS.map(|name| pod(name, node, "fast", &[(POOL, 1)])));
        // Even rounds restart while pods start, odd ones while they stop.
        if round % 2 == 0 {
            node.until("ls /run/netns/cni-*");
            restart(&lab, victim);
        }
        settle(&lab);
        lab.kubectl("delete pods --all --wait=false");
        if round % 2 == 1 {
            restart(&lab, victim);
        }
        lab.control().until("[ -z \"$(kubectl get pods -o name)\" ]");
        node.until("! ls /run/netns/cni-*");
        assert_eq!(node.sh(STATE), before, "after round {round}, with {victim} restarted");
        let left = "find /var/lib/cni/{networks,sriov,multus} -type f ! -name '*lock' ! -name 'last_reserved_ip.*'";
        assert_eq!(node.sh(left), "", "after round {round}, with {victim} restarted");
        lab.wait_allocatable(node, POOL, 14);
        footprints.push(footprint(node));
        println!(
            "round {round}, {victim} restarted: sriovdp has (KiB, descriptors) {:?}",
            footprints[round]
        );
    }

    let ((first_rss, first_files), (last_rss, last_files)) =
        (footprints[2], footprints[rounds - 1]);
    assert!(last_rss <= first_rss + RSS_SLACK_KIB && last_files <= first_files, "{footprints:?}");
}

fn restart(lab: &Lab, victim: &str) {
    if victim == "API server" {
        lab.control().sh(r#"pid=$(</run/lab/kube-apiserver.pid); kill -KILL $pid
               while kill -0 $pid; do sleep 0.1; done; bash "$LAB_SCRIPTS/plane.sh""#);
    } else {
        lab.node().sh(&format!("systemctl restart {victim}"));
    }
}

/// Waits until each pod runs, with a VF and an address of its own.
fn settle(lab: &Lab) {
    let (mut addresses, mut vfs) = (HashSet::new(), HashSet::new());
    for name in PODS {
        let ended = "jq -er '.status.phase | select(. != \"Pending\")'";
        if lab.control().until(&format!("kubectl get pod {name} -o json | {ended}")) == "Failed" {
            // A restarted kubelet admits pods before it lets any plugin register, and fails them for good.
            assert_eq!(
                lab.get(&format!("pod/{name}"))["status"]["reason"],
                "UnexpectedAdmissionError"
            );
            println!("the kubelet turned {name} away");
            continue;
        }
        let status = &lab.network_status(name)[1];
        let address = status["ips"][0].as_str().expect("an address").to_owned();
        let vf = status["device-info"]["pci"]["pci-address"].as_str().expect("a VF").to_owned();
        assert!(lab.in_pod(name, "ip -brief address show net1").contains(&format!("{address}/")));
        assert!(
            addresses.insert(address) && vfs.insert(vf),
            "{name} shares with another: {status}"
        );
    }
}

fn footprint(node: &Node) -> (u64, u64) {
    let figures = node.json(
        r#"cd /proc/$(systemctl show --value --property MainPID sriovdp)
           echo "[$(awk '/^RssAnon/ { print $2 }' status), $(ls fd | wc -l)]""#,
    );
    serde_json::from_value(figures).expect("two numbers")
}
