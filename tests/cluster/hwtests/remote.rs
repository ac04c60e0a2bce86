//! A peer in the lab's other node, reached over ssh.

mod slow {
    use std::time::Duration;

    use ferrule_lab::{Lab, Node};

    use crate::{OURS, OUT, Run, expected, state};

    /// The flag with which `near` reaches a port of `far`.
    fn peer_flag(near: &Node, far: &Node, port: &str) -> String {
        near.sh("install -m 600 /lab/pki/ssh /tmp/key");
        let ssh = "ssh -i /tmp/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
        format!("--peer-command '{ssh} -q root@{} {OURS}/hwtests peer {port}'", far.address())
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_peer_in_a_node_with_another_clock_gives_the_same_verdicts() {
        let lab = Lab::cluster(2);
        let [far, near] = lab.nodes() else { panic!("the lab has two nodes") };
        let before = state(far);
        let flags =
            "--quick --only preflight,traffic,filtering,tagging,bystander,link,offloads,full-stack";
        let flags = format!("{} {flags}", peer_flag(near, far, "eth1"));
        far.sh("date --set '+1 day'");
        let run = std::panic::catch_unwind(|| Run::new(near, OURS, &flags));
        far.sh("date --set '-1 day'");
        let (run, expected) = (run.unwrap(), expected());
        for (id, verdict) in run.verdicts() {
            assert_eq!(verdict, expected[id], "{id}");
        }
        assert_eq!(run.report["rig"]["peer"], format!("eth1 (virtio_net) on {}", far.name()));
        assert_eq!(state(far), before);

        let times =
            near.sh(&format!("tcpdump -ttnqr {OUT}/pcap/vlan.peer.pcap | grep -o '^[0-9]\\+'"));
        let times: Vec<u64> = times.lines().map(|time| time.parse().unwrap()).collect();
        assert!(times.len() >= 20 && times[times.len() - 1] - times[0] < 60, "{times:?}");
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_peer_in_another_node_serves_the_checks_that_drive_tools() {
        let lab = Lab::cluster(2);
        let [far, near] = lab.nodes() else { panic!("the lab has two nodes") };
        lab.lend_nic_tools();
        near.sh("modprobe vfio-pci; modprobe bonding max_bonds=0");
        let flags = "--quick --disruptive --bond-pf pf1 --only throughput,vfio-dpdk,bond";
        let run = Run::new(near, OURS, &format!("{} {flags}", peer_flag(near, far, "eth1")));
        assert_eq!(run.verdicts().into_values().collect::<Vec<_>>(), ["pass"; 3]);
        assert!(!far.run("pidof iperf3").ok());
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_served_port_is_guarded_and_comes_back_however_the_run_ends() {
        let lab = Lab::cluster(2);
        let [far, near] = lab.nodes() else { panic!("the lab has two nodes") };
        let before = [state(near), state(far)];
        let run = |port| {
            let peer = peer_flag(near, far, port);
            format!("hwtests run --pf pf0 {peer} --bin-dir {OURS} --out {OUT} --only churn-soak")
        };
        let end = near.run(&run("eth0"));
        assert!(end.status == 2 && end.stderr.contains("eth0 carries the default route"));

        let start = || {
            near.sh(&format!(
                "{} >/tmp/said 2>&1 </dev/null & echo $! >/tmp/pid
                 until ip link show pf0 | grep 'vlan 10[0-9]' >/dev/null; do kill -0 $!; done",
                run("eth1")
            ));
            assert!(far.run("ip link show eth1").status != 0);
        };
        let await_lost = || near.until("grep 'NOT PASSED (the peer is lost' /tmp/said");

        // A run that is stopped closes nothing, as when the network between the servers fails.
        start();
        near.sh("kill -STOP $(</tmp/pid)");
        far.until("test ! -e /run/hwtests/peer.json");
        near.sh("kill -CONT $(</tmp/pid)");
        assert!(await_lost().contains("0 fail"));
        assert_eq!([state(near), state(far)], before);

        // A run that is killed closes the connection.
        near.until("hwtests restore");
        start();
        near.sh("kill -KILL $(</tmp/pid)");
        far.within(Duration::from_secs(20)).until("test ! -e /run/hwtests/peer.json");
        assert_eq!(state(far), before[1]);

        near.until("hwtests restore");
        start();
        far.sh("kill -KILL $(pidof hwtests)");
        await_lost();
        assert!(far.sh("hwtests restore 2>&1").starts_with("Restoring eth1"));
        assert_eq!([state(near), state(far)], before);
    }
}
