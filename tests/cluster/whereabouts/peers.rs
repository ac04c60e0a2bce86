//! Beside the Go plugin.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::rig::{Call, Rig, count_distinct, outcome, race, with_nodes};

/// The same attachment, for the Go plugin. That needs its Lease, which the chart's rights do not give.
fn by_go(rig: &Rig, call: &Call) -> Call {
    let program =
        PathBuf::from(std::env::var("PEERS").expect("PEERS names the Go programs' folder"))
            .join("whereabouts");
    assert!(!ferrule_whereabouts::is_ours(&program) && ferrule_whereabouts::is_ours(&call.program));
    let mut call = Call { program, ..call.clone() };
    call.config["cniVersion"] = "1.0.0".into();
    call.config["ipam"]["kubernetes"] =
        json!({"kubeconfig": rig.lab.share().join("pki/admin.kubeconfig")});
    call
}

#[test]
#[ignore = "needs the lab and the Go programs: make test-peers"]
fn whereabouts_of_both_kinds_fill_one_range_and_release_each_others_addresses() {
    with_nodes(4, |rig| {
        for ipam in
            [json!({"range": "10.1.0.0/27"}), json!({"range": "fd00::/123", "network_name": "red"})]
        {
            let ours: Vec<_> =
                (0..40).map(|pod| rig.call(pod % 4, &format!("pod{pod}"), &ipam)).collect();
            let kinds = |go: usize| -> Vec<_> {
                ours.iter()
                    .enumerate()
                    .map(|(pod, call)| if pod % 2 == go { by_go(rig, call) } else { call.clone() })
                    .collect()
            };
            // Go's calls queue for their Lease, so ours are spread over the same time.
            let start = |call: &Call| (call.start("ADD"), sleep(Duration::from_millis(60))).0;
            let outcomes: Vec<_> =
                Vec::from_iter(kinds(0).iter().map(start)).into_iter().map(outcome).collect();
            let given = [0, 1].map(|kind| outcomes.iter().skip(kind).step_by(2).flatten().count());
            println!("Go gave {}, and Ferrule {}", given[0], given[1]);
            assert!(count_distinct(&outcomes) >= 28 && !given.contains(&0), "{outcomes:?}");

            assert!(race(&kinds(1), "DEL").iter().all(Result::is_ok));
            (0..4).for_each(|node| assert!(rig.tend(node)));
            assert_eq!(rig.owners(), [""; 0]);
            // A node that comes back to Ferrule still has the records of the pods that Go has ended.
            for node in 0..4 {
                rig.backdate(node, "bootId", &json!("earlier"));
                assert!(rig.tend(node));
            }
            rig.assert_empty();
        }
    });
}

#[test]
#[ignore = "needs the lab and the Go programs: make test-peers"]
fn whereabouts_gives_way_to_a_go_add_of_an_overlapping_range() {
    with_nodes(1, |rig| {
        // Go has seen no reservation for its one address, and waits before it writes.
        let mut go = by_go(
            rig,
            &rig.call(0, "go", &json!({"range": "10.1.0.1-10.1.0.1/24", "sleep_for_race": 3})),
        );
        let running = go.start("ADD");
        rig.lab.control().until("kubectl -n kube-system get ippool 10.1.0.0-24");
        sleep(Duration::from_secs(1));
        let ours = rig.call(0, "ours", &json!({"range": "10.1.0.1-10.1.0.1/28"}));
        let mut outcomes = vec![ours.run("ADD"), outcome(running)];
        go.config["ipam"]["sleep_for_race"] = 0.into();
        if outcomes[1].is_err() {
            go.del();
            outcomes.push(go.run("ADD"));
        }
        assert_eq!(count_distinct(&outcomes), 1);
        ours.del();
        go.del();
        rig.assert_empty();
    });
}

#[test]
#[ignore = "needs the lab and the Go programs: make test-peers"]
fn whereabouts_takes_over_gos_addresses_so_that_a_deleted_nodes_come_back() {
    with_nodes(1, |rig| {
        let shared = json!({"range": "10.1.0.0/24", "ipRanges": [{"range": "fd00::/64"}], "network_name": "red"});
        let apart = json!({"range": "10.2.0.0/24", "enable_overlapping_ranges": false});
        let calls = [("shared", &shared), ("apart", &apart), ("elsewhere", &shared)]
            .map(|(name, ipam)| rig.call(0, name, ipam));
        calls.iter().for_each(|call| drop(by_go(rig, call).add()));
        (0..2).for_each(|_| rig.start_agent(0, &["shared", "apart"]));
        calls.iter().for_each(|call| drop(call.run("CHECK").unwrap()));
        rig.lab.kubectl("delete node sim0");
        assert!(rig.sweep());
        assert_eq!(rig.owners(), ["elsewhere"; 2]);
        calls.iter().for_each(|call| call.del());
        rig.assert_empty();
    });
}
