//! The checks that the emulated card refuses or fails, on a stand-in that is built from virtual
//! links and tc. The PF knows nothing of it, so only what the frames show is compared.

mod slow {
    use ferrule_lab::{Lab, Node};

    use crate::Run;

    fn only_the_honest_one_enforces(node: &Node, checks: &str) {
        node.write("/tmp/stand-in/sriov", include_str!("stand-in.sh"));
        node.sh("chmod +x /tmp/stand-in/sriov; ip link set eth1 up");
        for (prepare, honest) in [("true", true), ("touch /tmp/lie", false)] {
            node.sh(prepare);
            let flags = format!("--peer pf1 --quick --rate-ms 1000 --only {checks}");
            let run = Run::new(node, "/tmp/stand-in", &flags);
            let enforced = |id| (id, run.check(id)["facts"]["enforced"].as_bool());
            let seen: Vec<_> = checks.split(',').map(enforced).collect();
            let evidence =
                run.report["checks"].as_array().unwrap().iter().map(|it| &it["evidence"]);
            let evidence: Vec<_> = evidence.map(ToString::to_string).collect();
            assert!(seen.iter().all(|&(_, it)| it == Some(honest)), "{seen:?}: {evidence:?}");
            assert!(!evidence.concat().contains("the rig's error"), "{evidence:?}");
        }
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn an_honest_stand_in_enforces_each_setting_and_a_lying_one_none() {
        let lab = Lab::vm();
        only_the_honest_one_enforces(lab.node(), "spoofchk,promiscuous,qinq,link-state,max-rate");
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_floor_shows_on_a_link_that_two_pods_can_fill() {
        let lab = Lab::vm();
        let node = lab.node();
        let class = "htb ceil 10mbit burst 32k cburst 32k quantum 1514";
        node.sh(&format!(
            "echo 10 >/tmp/slow-link; mount --bind /tmp/slow-link /sys/class/net/pf0/speed
             tc qdisc add dev eth1 root handle 1: htb
             tc class add dev eth1 parent 1: classid 1:1 {class} rate 10mbit
             for vf in 0 2; do
                 tc class add dev eth1 parent 1:1 classid 1:1$vf {class} rate 1mbit
                 tc filter add dev eth1 parent 1: flower src_mac 02:00:00:00:00:1$vf classid 1:1$vf
             done"
        ));
        let outcome = std::panic::catch_unwind(|| only_the_honest_one_enforces(node, "min-rate"));
        node.sh("umount /sys/class/net/pf0/speed; tc qdisc delete dev eth1 root");
        outcome.unwrap();
    }
}
