//! The DPDK example, with the program that `vfio-dpdk` drives as its application.

mod slow {
    use ferrule_lab::{Lab, checkout};

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn the_examples_pod_runs_testpmd_on_its_vlan() {
        let lab = Lab::cluster(1);
        let (node, control) = (lab.node(), lab.control());
        node.discard_after_test();
        node.import_image(&lab.send(&Lab::nic_tools().join("image.tar")));
        control.sh(r#""$LAB_SCRIPTS/images.sh""#);
        node.import_image("/lab/scratch/ferrule-amd64.tar");
        // The kubelet counts hugepages when it starts.
        node.sh(&format!(
            "echo 64 >/proc/sys/vm/nr_hugepages; systemctl restart kubelet
             modprobe vfio-pci; cd /sys/bus/pci/devices/{0}
             echo vfio-pci >driver_override; echo {0} >driver/unbind; echo {0} >/sys/bus/pci/drivers_probe",
            node.vf(0, 6)
        ));
        let deploy = ferrule_lab::quote(&checkout().join("deploy").to_string_lossy());
        control.sh(&format!(
            "helm install ferrule {deploy}/chart -n kube-system -f {deploy}/examples/dpdk.yaml --wait"
        ));
        lab.wait_allocatable(node, "intel.com/dpdk", 1);
        // An emulated node has one CPU, and other pods have requested some of it.
        control.sh(&format!(
            r#"sed 's/cpu: 1$/cpu: 500m/; s|busybox:1|lab.test/nic-tools:1|; s/\[sleep,/[busybox, sleep,/' \
                   {deploy}/examples/pods/dpdk.yaml | kubectl apply -f -"#
        ));
        lab.wait_ready(&["dpdk"]);

        // It answers pings. With its statistics on a period it needs no terminal.
        control.sh("kubectl exec dpdk -- sh -c 'exec dpdk-testpmd --in-memory --no-telemetry --lcores 0@0,1@0 \
                        -a $PCIDEVICE_INTEL_COM_DPDK -- --total-num-mbufs 4096 --forward-mode icmpecho \
                        --enable-hw-vlan-strip --stats-period 1' >/run/work/testpmd.log 2>&1 </dev/null &");
        println!(
            "{}",
            control.until("cat /run/work/testpmd.log; grep 'RX-packets' /run/work/testpmd.log")
        );
        node.sh(
            "ip link add link eth1 name tagged up type vlan id 200
                 ip address add 198.51.100.1/24 dev tagged; ip address add 203.0.113.1/24 dev eth1",
        );
        node.until("ping -c 3 -w 10 198.51.100.2");
        assert!(!node.run("ping -c 1 -w 3 203.0.113.2").ok(), "it answers outside its VLAN");
        node.sh("ping -c 1 -w 10 198.51.100.3; ! grep -x 64 /sys/kernel/mm/hugepages/*2048kB/free_hugepages");

        lab.delete_pods(&["dpdk"]);
        assert!(!node.sh("ip link show pf0").contains("vlan 200"));
    }
}
