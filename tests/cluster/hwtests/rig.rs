//! A rig that is less than perfect, which must never be taken for a faulty card or a sound one.

mod slow {
    use ferrule_lab::Lab;

    use crate::{OURS, Run, plugin};

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn what_the_cards_other_port_loses_as_the_peer_is_not_the_cards_failure() {
        let lab = Lab::vm();
        let flags = "--peer pf1 --quick --frames 100 --only basic-traffic";
        let run = Run::new(lab.node(), OURS, flags);
        // QEMU gives a promiscuous PF with VFs no multicast, so neighbour discovery fails.
        let check = run.check("basic-traffic");
        assert_eq!((run.status, &check["verdict"]), (1, &"error".into()));
        assert!(check["reason"].to_string().contains("does not carry multicast to the peer"));
        let evidence = check["evidence"].to_string();
        assert_eq!(evidence.matches("100 of 100 arrived at 198.18.").count(), 2, "{evidence}");
        for port in ["PF", "peer"] {
            assert!(evidence.contains(&format!("the {port}'s error counters")), "{evidence}");
        }
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_loss_that_the_peer_counts_is_the_rigs_error() {
        let lab = Lab::vm();
        let node = lab.node();
        // Once the rig is proved and the PF takes jumbo frames, the peer is made to refuse them.
        let shrink = "[ $(cat /sys/class/net/pf0/mtu) = 1500 ] || for netns in /proc/$PPID/fd/*; do
                          nsenter --net=$netns ip link set pf1 mtu 1500 2>/dev/null
                      done";
        let spoiler = plugin(node, &format!("{shrink}\nexec $real"));
        let run = Run::new(node, spoiler, "--peer pf1 --quick --disruptive --only mtu");
        let reason = run.check("mtu")["reason"].to_string();
        assert!(reason.contains("the peer counted the loss of 10 frames"), "{reason}");
        assert_eq!(run.verdicts()["mtu"], "error");
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_switch_that_drops_multicast_one_way_spoils_only_the_checks_that_need_it() {
        let lab = Lab::vm();
        let (node, port) = (lab.node(), format!("{}-pf0", lab.node().name()));
        let flood = |on| format!("ip link set {port} type bridge_slave mcast_flood {on}");
        lab.control().sh(&flood("off"));
        let flags = "--peer eth1 --quick --only preflight,multicast,vlan";
        let run = std::panic::catch_unwind(|| Run::new(node, OURS, flags));
        lab.control().sh(&flood("on"));
        let run = run.unwrap();
        let expected = [("preflight", "error"), ("multicast", "error"), ("vlan", "pass")];
        assert_eq!(run.verdicts(), expected.into());
        for id in ["preflight", "multicast"] {
            let reason = run.check(id)["reason"].to_string();
            assert!(reason.contains("does not carry multicast from the peer"), "{reason}");
        }
    }
}
