//! The checks that the emulated card refuses or fails, on a stand-in that is built from virtual
//! links, a bridge and tc. An honest one must pass, and a lying one must fail.

mod slow {
    use ferrule_lab::{Lab, Node};
    use serde_json::Value;

    use crate::Run;

    /// igb refuses their settings, so its table cannot show them and only the frames are judged.
    const NEVER_READ_BACK: [&str; 3] = ["qinq", "link-state", "min-rate"];

    /// Makes `pf1` the stand-in's plain port on the wire.
    fn build(node: &Node) {
        node.write("/tmp/stand-in/sriov", include_str!("stand-in.sh"));
        node.sh("chmod +x /tmp/stand-in/sriov; echo 0 >/sys/class/net/pf1/device/sriov_numvfs
                 ethtool --offload pf1 tx off tso off gro off rxvlan off txvlan off
                 ip link add card type bridge mcast_snooping 0
                 ip link set card addrgenmode none; ip link set card up; ip link set pf1 master card");
        node.until("grep -x 1 /sys/class/net/pf1/carrier");
    }

    /// Each check comes with the starts of the claims that the lying stand-in must break.
    fn only_the_honest_one_passes(node: &Node, checks: &[(&str, &[&str])]) {
        let ids: Vec<_> = checks.iter().map(|&(id, _)| id).collect();
        let waits = "--rate-ms 2000 --reaction-ms 2000";
        let flags = format!("--peer eth1 --quick {waits} --only {}", ids.join(","));
        let honest = Run::new(node, "/tmp/stand-in", &flags);
        node.sh("touch /tmp/lie");
        let lying = Run::new(node, "/tmp/stand-in", &flags);
        for &(id, claims) in checks {
            let check = honest.check(id);
            let evidence = check["evidence"].as_array().unwrap();
            let is_gap = |it: &Value| it["observed"].as_str().unwrap().starts_with("not tested");
            assert!(!evidence.iter().any(is_gap), "{check}");
            if NEVER_READ_BACK.contains(&id) {
                assert_eq!(check["facts"]["enforced"], true, "{check}");
                assert!(honest.broken(id).iter().all(|it| it.contains("the PF has")), "{check}");
            } else {
                assert_eq!(check["verdict"], "pass", "{check}");
            }
            let broken = lying.broken(id);
            for claim in claims {
                assert!(broken.iter().any(|it| it.starts_with(claim)), "{claim}: {broken:#?}");
            }
            assert_eq!(lying.verdicts()[id], "fail");
        }
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn filters_and_tags_pass_only_when_they_are_enforced() {
        let lab = Lab::vm();
        build(lab.node());
        only_the_honest_one_passes(
            lab.node(),
            &[
                ("spoofchk", &["a forged source is dropped when on"]),
                ("promiscuous", &["an untrusted VF does not see", "a trusted VF sees"]),
                ("multicast", &["another group stays out"]),
                ("qinq", &["the outer tag is 802.1ad", "only the outer tag is stripped"]),
            ],
        );
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn link_states_pass_only_when_they_govern_the_frames() {
        let lab = Lab::vm();
        build(lab.node());
        only_the_honest_one_passes(
            lab.node(),
            &[
                ("vf-to-vf", &["VFs with link_state enable switch"]),
                (
                    "link-state",
                    &["disable: no carrier", "disable: nothing leaves", "enable: carrier"],
                ),
            ],
        );
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn offloads_and_a_cap_pass_only_when_the_work_is_done() {
        let lab = Lab::vm();
        build(lab.node());
        lab.node().sh("touch /tmp/two-queues");
        let offloads = [
            "UDP over IPv4 leaves",
            "UDP over IPv6 leaves",
            "TCP over IPv4",
            "TCP over IPv6",
            "only UDP over IPv4",
            "only UDP over IPv6",
            "flows are spread",
        ];
        only_the_honest_one_passes(
            lab.node(),
            &[("offloads", &offloads), ("max-rate", &["the rate keeps to"])],
        );
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_floor_shows_on_a_link_that_two_pods_can_fill() {
        let lab = Lab::vm();
        let node = lab.node();
        node.discard_after_test();
        build(node);
        let class = "htb ceil 5mbit burst 16k cburst 16k quantum 1514";
        node.sh(&format!(
            "echo 5 >/tmp/slow-link; mount --bind /tmp/slow-link /sys/class/net/pf0/speed
             tc qdisc add dev pf1 root handle 1: htb
             tc class add dev pf1 parent 1: classid 1:1 {class} rate 5mbit
             for vf in 0 1; do
                 tc class add dev pf1 parent 1:1 classid 1:1$vf {class} rate 1mbit
                 tc qdisc add dev pf1 parent 1:1$vf pfifo limit 100
                 tc filter add dev pf1 parent 1: flower src_mac 02:00:00:00:00:1$vf classid 1:1$vf
             done"
        ));
        // The honest stand-in leaves the class as it found it, since its last pod has no floor.
        only_the_honest_one_passes(node, &[("min-rate", &["the rate keeps above"])]);
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn representors_pass_only_when_each_has_its_own_vf_and_are_guarded() {
        let lab = Lab::vm();
        let node = lab.node();
        node.discard_after_test();
        build(node);
        node.sh("say() { echo $3 >/tmp/$1.$2; mount --bind /tmp/$1.$2 /sys/class/net/$1/$2; }
                 say pf0 phys_switch_id 0123; say pf0 phys_port_name p0
                 for vf in {0..6}; do
                     ip link add behind$vf up type veth peer name representor$vf
                     say representor$vf phys_switch_id 0123; say representor$vf phys_port_name pf0vf$vf
                 done");
        let claims =
            ["a VF's frames reach its", "the representor's frames", "ADD fails on link_state"];
        only_the_honest_one_passes(node, &[("switchdev", &claims)]);
        assert_eq!(node.sh("ip -brief link show up | grep -c ^representor || true"), "0");
        let others = Run::new(node, "/tmp/stand-in", "--peer eth1 --quick --only vf-to-vf,vlan");
        assert_eq!(others.verdicts().into_values().collect::<Vec<_>>(), ["skipped"; 2]);

        let end = node.run(
            "ip link set representor3 master card
             hwtests run --pf pf0 --bin-dir /tmp/stand-in --out /tmp/report",
        );
        assert!(end.stderr.contains("in use: representor3 lies under card"), "{}", end.stderr);
    }
}
