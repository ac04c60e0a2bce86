//! The checks that drive iperf3, testpmd and rping.

mod slow {
    use ferrule_lab::Lab;

    use crate::{OURS, Run, plugin};

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn throughput_is_measured_and_plotted_at_each_size() {
        let lab = Lab::vm();
        lab.lend_nic_tools();
        let run = Run::new(lab.node(), OURS, "--peer eth1 --quick --only throughput");
        assert_eq!(run.verdicts()["throughput"], "pass");
        assert_eq!(run.check("throughput")["throughput"].as_array().unwrap().len(), 14);
        lab.node().sh(&format!("grep 'Throughput by frame size' {}/report.html", crate::OUT));
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn testpmd_keeps_to_its_vlan_unless_the_plugin_skips_that() {
        let lab = Lab::vm();
        let node = lab.node();
        lab.lend_nic_tools();
        node.sh("modprobe vfio-pci");
        let flags = "--peer eth1 --quick --only vfio-dpdk";
        assert_eq!(Run::new(node, OURS, flags).verdicts()["vfio-dpdk"], "pass");

        let faulty = plugin(node, "jq 'del(.vlan)' | $real");
        let broken = Run::new(node, faulty, flags).broken("vfio-dpdk");
        assert!(broken.iter().any(|text| text.contains("testpmd answers")), "{broken:#?}");
    }
}

mod matrix {
    use ferrule_lab::Lab;

    use crate::{Run, plugin};

    /// Gives each pod, and the peer, a soft RoCE device on its interface.
    const SOFT_ROCE: &str = r#"
        pod() { nsenter --net=$CNI_NETNS "$@"; }
        name=rxe${CNI_CONTAINERID#*-}
        [ $CNI_COMMAND = ADD ] || { pod rdma link delete $name; exec $real; }
        $real && pod rdma link add $name type rxe netdev net1 || exit
        for netns in $(find /proc/$PPID/fd -lname 'net:*'); do
            nsenter --net=$netns rdma link add rxepeer type rxe netdev eth1 2>/dev/null
        done
        [ ! -e /tmp/lie ] || pod tc -batch /tmp/lie"#;

    /// Before Linux 7, which this setup has, soft RoCE does not work in a pod.
    #[test]
    #[ignore = "needs the lab: make test-matrix"]
    fn containerd_2_rdma_passes_on_soft_roce_unless_its_frames_are_dropped() {
        let lab = Lab::vm();
        let node = lab.node();
        lab.lend_nic_tools();
        node.sh("modprobe --all rdma_rxe rdma_ucm");
        let stand_in = plugin(node, SOFT_ROCE);
        let flags = "--peer eth1 --quick --settle-ms 10000 --only rdma";
        let honest = Run::new(node, stand_in, flags);
        let check = honest.check("rdma");
        assert_eq!(check["verdict"], "pass", "{check}");
        assert_eq!(check["evidence"].to_string().matches("10 of 10 rounds").count(), 2, "{check}");

        node.write(
            "/tmp/lie",
            "qdisc add dev net1 clsact
             filter add dev net1 egress protocol ip flower ip_proto udp dst_port 4791 action drop\n",
        );
        let broken = Run::new(node, stand_in, flags).broken("rdma");
        assert!(
            broken.len() == 2 && broken.iter().all(|it| it.contains("0 of 10 rounds")),
            "{broken:#?}"
        );
    }
}
