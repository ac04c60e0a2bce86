//! What the suite says of the emulated card, with sound plugins and with faulty ones.

use ferrule_lab::Lab;
use serde_json::json;

use crate::{OURS, OUT, Run, expected};

#[test]
#[ignore = "needs the lab: make test"]
fn the_emulated_card_gets_the_expected_verdicts() {
    let lab = Lab::vm();
    let node = lab.node();
    node.sh("modprobe vfio-pci");
    let run = Run::new(node, OURS, "--peer eth1 --quick");
    assert_eq!(run.verdicts(), expected());
    assert_eq!((run.status, &run.report["rig"]["platform"]), (1, &json!("emulated")));

    // Each failure is the card's known one, and hides no other.
    for (id, claim) in [
        ("spoofchk", "a forged source is dropped when on: 10 of 10 arrived"),
        ("promiscuous", "a trusted VF sees others' unicast: 0 of 10 arrived"),
        ("multicast", "with all-multicast, any group comes in: 0 of 10 arrived"),
        ("max-rate", "the rate keeps to"),
    ] {
        let on_paper = json!({"accepted": true, "read_back": true, "enforced": false});
        assert_eq!(run.check(id)["facts"], on_paper, "{id}");
        assert!(run.broken(id).iter().all(|text| text.starts_with(claim)), "{:?}", run.broken(id));
    }

    assert_eq!(run.check("throughput")["reason"], "needs iperf3, from the package iperf3");

    let tagged = format!("tcpdump -enr {OUT}/pcap/vlan.peer.pcap | grep -c 'vlan 100, p 0'");
    assert!(node.sh(&tagged).parse::<u32>().unwrap() >= 20, "tcpdump sees both series");
}

mod slow {
    use super::*;
    use crate::plugin;

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn each_faulty_plugin_is_caught_by_its_own_check() {
        let lab = Lab::vm();
        let node = lab.node();
        // `restore` also compares its settings with the PF's, so it is no bystander to the first two.
        for (fault, guilty, innocent, evidence) in [
            ("jq 'del(.vlan)' | $real", "vlan", "mac", "the tag is added: 10 of 10 arrived, from"),
            ("jq 'del(.mac)' | $real", "mac", "vlan", "frames for it reach the pod: 0 of 10"),
            (
                "$real && { [ $CNI_COMMAND = ADD ] || ip link set pf0 vf 0 vlan 100; }",
                "restore",
                "mac",
                "DEL undoes ADD: VF 0 vlan is 100, was 0",
            ),
        ] {
            let flags = format!("--peer eth1 --quick --only {guilty},{innocent}");
            let run = Run::new(node, plugin(node, fault), &flags);
            assert_eq!(run.verdicts(), [(guilty, "fail"), (innocent, "pass")].into());
            let broken = run.broken(guilty);
            assert!(broken.iter().any(|text| text.starts_with(evidence)), "{broken:#?}");
        }
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn only_a_run_that_proves_something_is_green() {
        let lab = Lab::vm();
        let node = lab.node();
        let run = Run::new(node, OURS, "--quick --only vlan,vf-to-vf,kernel-log");
        let verdicts = [("vf-to-vf", "pass"), ("vlan", "skipped"), ("kernel-log", "pass")];
        assert_eq!((run.status, run.verdicts()), (0, verdicts.into()));

        let run = Run::new(node, OURS, "--quick --only vlan,kernel-log");
        assert_eq!((run.status, &run.check("vlan")["reason"]), (1, &json!("needs --peer")));
        assert!(run.terminal.contains("no check passed"));

        node.write("/tmp/claims", "qinq\n");
        let run =
            Run::new(node, OURS, "--peer eth1 --quick --only qinq,link-state --claims /tmp/claims");
        assert_eq!(run.verdicts(), [("link-state", "unsupported"), ("qinq", "fail")].into());

        let run = Run::new(node, OURS, "--quick --only vf-to-vf --claims /tmp/claims");
        assert_eq!((run.status, run.verdicts()), (1, [("vf-to-vf", "pass")].into()));
        assert!(run.terminal.contains("INCOMPLETE (claimed but not tested: qinq)"));

        assert!(run.terminal.contains(&format!("Earlier results: {OUT}/earlier-3")));
        let first = node.json(&format!("cat {OUT}/earlier-1/report.json"));
        node.sh(&format!("test -s {OUT}/earlier-1/{}", first["checks"][0]["captures"][0]));
    }
}
