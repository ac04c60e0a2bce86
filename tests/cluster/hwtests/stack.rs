//! The checks that join a VF to something else: to another in a bond, or to a cluster's network.

mod slow {
    use ferrule_lab::Lab;

    use crate::{OURS, OUT, Run, plugin, state};

    const BOND: &str = "--peer eth1 --bond-pf pf1 --quick --disruptive --only bond";

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_bond_outlives_either_pf_unless_a_leg_is_mute() {
        let lab = Lab::vm();
        let node = lab.node();
        node.sh("modprobe bonding max_bonds=0");
        let run = Run::new(node, OURS, BOND);
        let evidence = run.check("bond")["evidence"].to_string();
        println!("{evidence}");
        assert_eq!(run.verdicts()["bond"], "pass");
        for way in ["from pf0 to pf1", "from pf1 to pf0"] {
            assert!(evidence.contains(way), "{way}");
        }

        let mute = "$real && if [ $CNI_COMMAND$CNI_IFNAME = ADDnet2 ]; then
                        nsenter --net=$CNI_NETNS tc qdisc add dev net2 root blackhole
                    fi";
        let run = Run::new(node, plugin(node, mute), &format!("{BOND} --settle-ms 10000"));
        let broken = run.broken("bond");
        assert!(!broken.is_empty() && broken.iter().all(|it| it.contains("pf1")), "{broken:#?}");
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn the_second_pf_is_guarded_and_restored_after_a_kill() {
        let lab = Lab::vm();
        let node = lab.node();
        node.sh("modprobe bonding max_bonds=0");
        let before = state(node);
        let run = format!("hwtests run --pf pf0 --bin-dir {OURS} --out {OUT}");
        for (port, reason) in [("pf0", "another port than pf0"), ("eth0", "the default route")] {
            let end = node.run(&format!("{run} --bond-pf {port}"));
            assert!(end.status == 2 && end.stderr.contains(reason), "{}", end.stderr);
        }
        node.run(&format!(
            "{run} {BOND} & until ip link show pf1 | grep 'trust on' >/dev/null; do kill -0 $!; done
             kill -KILL $!; wait $!"
        ));
        assert_ne!(state(node), before);
        node.sh("hwtests restore");
        assert_eq!(state(node), before);
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn the_full_stack_passes_unless_the_status_is_untrue_and_spares_the_host() {
        let lab = Lab::vm();
        let node = lab.node();
        let host =
            || node.sh("ls /sys/devices/virtual/net; ip route; iptables-save | grep ^- || true");
        let (before, flags) = (host(), "--peer eth1 --quick --only full-stack,offloads");
        let run = Run::new(node, OURS, flags);
        assert_eq!(run.verdicts(), [("full-stack", "pass"), ("offloads", "pass")].into());
        assert_eq!(host(), before);

        let untrue = r#"$real | jq '.interfaces[0].mac = "02:00:00:00:00:99"'"#;
        let broken = Run::new(node, plugin(node, untrue), flags).broken("full-stack");
        assert!(broken.len() == 1 && broken[0].starts_with("the status of net1"), "{broken:#?}");
    }
}
