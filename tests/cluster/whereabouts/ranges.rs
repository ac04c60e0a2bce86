//! Which addresses go out.

use std::collections::BTreeSet;

use serde_json::json;

use crate::rig::{POOLS, RESERVATIONS, count_distinct, race, with_nodes};

#[test]
#[ignore = "needs the lab: make test"]
fn whereabouts_gives_each_address_of_its_ranges_to_one_pod() {
    with_nodes(4, |rig| {
        // More pods than addresses.
        let few =
            json!({"range": "10.1.0.0/28", "gateway": "10.1.0.1", "exclude": ["10.1.0.8/30"]});
        let calls: Vec<_> =
            (0..24).map(|pod| rig.call(pod % 4, &format!("race{pod}"), &few)).collect();
        let outcomes = race(&calls, "ADD");
        assert_eq!(count_distinct(&outcomes), 9);
        for outcome in &outcomes {
            let is_clear = |error: &String| {
                error.starts_with("11: all 9 addresses of 10.1.0.0/28 are taken; widen")
            };
            assert!(
                outcome.as_ref().map_or_else(is_clear, |it| it[0] != "10.1.0.1/28"),
                "{outcome:?}"
            );
        }
        calls[0].fails("STATUS", "50: all addresses of 10.1.0.0/28 are taken");
        // The chart's queue had their writes. Without it, 200 nodes at once take a minute.
        rig.lab.kubectl(
            "get --raw /metrics | grep 'dispatched_requests_total{flow_schema=.ferrule-ippools.'",
        );

        // A range that is full takes back what the ranges before it gave.
        let two = json!({"range": "10.2.0.0/24", "ipRanges": [{"range": "10.1.0.8/29", "range_start": "10.1.0.12"}]});
        rig.call(0, "two", &two).fails("ADD", "all 3 addresses of 10.1.0.8/29");
        assert_eq!(rig.owners().len(), 9);
        // Another network_name has its own addresses, and so has a range that may not overlap.
        let apart = [
            json!({"range": "10.1.0.12/30", "network_name": "red"}),
            json!({"range": "10.1.0.12/30", "enable_overlapping_ranges": false}),
        ];
        let apart =
            apart.map(|ipam| rig.call(1, &format!("apart{}", ipam.to_string().len()), &ipam));
        assert!(race(&apart, "ADD").iter().all(Result::is_ok));
        assert!(race(&[&calls[..], &apart].concat(), "DEL").iter().all(Result::is_ok));
        (0..4).for_each(|node| assert!(rig.tend(node)));
        rig.assert_empty();

        // Each address goes out once before any goes out again, and then in the same order.
        let small = json!({"range": "10.3.0.0/29"});
        let cycle = |pod: usize| {
            let call = rig.call(pod % 4, &format!("cycle{pod}"), &small);
            (call.add(), call.del()).0
        };
        let order: Vec<_> = (0..9).map(cycle).collect();
        assert_eq!((BTreeSet::from_iter(&order[..6]).len(), &order[6..]), (6, &order[..3]));

        let wide = json!({"range": "10.4.0.5-10.4.0.5/24", "ipRanges": [{"range": "fd00::/48", "range_start": "fd00:0:0:1::", "range_end": "fd00:0:0:1::"}]});
        let call = rig.call(2, "wide.1", &wide);
        assert_eq!([call.add(), call.add()], ["10.4.0.5/24 fd00:0:0:1::/48"; 2]);
        let entry = json!({"18446744073709551616": {"id": "wide.1", "podref": "default/wide", "ifname": "net1"}});
        assert_eq!(rig.lab.get(&format!("{POOLS} fd00---48"))["spec"]["allocations"], entry);
        call.run("CHECK").unwrap();
        rig.call(2, "small", &small).run("STATUS").unwrap();
        rig.lab.kubectl(&format!("delete {POOLS} fd00---48"));
        call.fails("CHECK", "the IPPool of fd00::/48 does not have this pod's address");
        call.del();
        rig.assert_empty();
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn whereabouts_cuts_slices_with_no_controller_and_names_what_the_cluster_lacks() {
    with_nodes(3, |rig| {
        let sliced = json!({"range": "10.5.0.0/27", "range_start": "10.5.0.16", "exclude": ["10.5.0.17"], "node_slice_size": "/29"});
        let calls: Vec<_> =
            (0..12).map(|pod| rig.call(pod % 2, &format!("pod{pod}"), &sliced)).collect();
        let outcomes = race(&calls, "ADD");
        assert_eq!(count_distinct(&outcomes), 11);
        for (pod, outcome) in
            outcomes.iter().enumerate().filter_map(|(pod, it)| Some((pod, it.as_ref().ok()?)))
        {
            let reservation =
                rig.lab.get(&format!("{RESERVATIONS} {}", outcome[0].strip_suffix("/27").unwrap()));
            assert!(
                reservation["metadata"]["annotations"]["ferrule/entry"]
                    .as_str()
                    .unwrap()
                    .starts_with(&format!("sim{}-10.5.0.", pod % 2))
            );
        }
        let late = rig.call(2, "late", &sliced);
        late.fails("ADD", "other nodes have every /29 of 10.5.0.0/27");
        rig.lab.kubectl("delete node sim1");
        assert!(rig.sweep());
        late.add();
        // With no record, as for an attachment that the Go plugin made.
        std::fs::remove_dir_all(&late.state).unwrap();
        calls.iter().chain([&late]).for_each(|call| call.del());
        rig.assert_empty();

        let mut call = rig.call(0, "pod", &json!({"range": "10.6.0.0/24"}));
        rig.lab.kubectl("delete crd ippools.whereabouts.cni.cncf.io");
        call.fails(
            "ADD",
            "7: the cluster has no CRD for ippools; set the chart's whereabouts.enabled",
        );
        call.fails("STATUS", "50: the cluster has no CRD for ippools");
        call.del();
        call.config["ipam"]["kubernetes"] =
            json!({"kubeconfig": rig.lab.share().join("pki/multus.kubeconfig")});
        call.fails("ADD", "7: the credential may not get ippools; set the chart's");
    });
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn whereabouts_holds_ten_thousand_addresses_in_a_pool_and_says_when_no_more_fit() {
        with_nodes(1, |rig| {
            let name = |pod: usize| format!("pod{pod:017}");
            let container = |pod| format!("{}.{:043}", name(pod), 0);
            let call = |pod| rig.call(0, &container(pod), &json!({"range": "10.7.0.0/16"}));
            let fill = |pods| {
                let entry = |pod: usize| {
                    let owner = json!({"id": container(pod), "podref": format!("default/{}", name(pod)), "ifname": "net1"});
                    (pod.to_string(), owner)
                };
                let spec = json!({"range": "10.7.0.0/16", "allocations": serde_json::Map::from_iter((1..=pods).map(entry))});
                let pool = json!({"apiVersion": "whereabouts.cni.cncf.io/v1alpha1", "kind": "IPPool", "metadata": {"name": "10.7.0.0-16"}, "spec": spec});
                let file = rig.dir(0).join("pool");
                std::fs::write(&file, pool.to_string()).unwrap();
                rig.lab.kubectl(&format!("delete {POOLS} --all"));
                rig.lab.kubectl(&format!(
                    "create -n kube-system --validate=false -f {}",
                    file.display()
                ));
            };
            fill(10_000);
            call(0).add();
            call(0).del();

            fill(10_600);
            call(0).fails(
                "ADD",
                "has 10600 entries, and no object can be larger; set node_slice_size",
            );
            call(1).del();
            assert!(rig.tend(0));
            assert_eq!(rig.owners().len(), 10_599);
        });
    }
}
