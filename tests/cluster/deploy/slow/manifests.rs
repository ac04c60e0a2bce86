//! The plain manifests and the examples, on two nodes, and an uninstall that one node refuses.

use ferrule_lab::Lab;

use crate::release::{POOL, assert_handed_back, deploy, import, leftovers};

#[test]
#[ignore = "needs the lab: make test-slow"]
fn manifests_install_the_examples_work_and_uninstall_is_all_or_nothing() {
    let lab = Lab::cluster(2);
    let (node, control) = (lab.node(), lab.control());
    import(&lab, &["ferrule"]);
    // The kubelet counts hugepages when it starts.
    lab.on_each_node(|node| node.discard_after_test());
    node.sh("echo 64 >/proc/sys/vm/nr_hugepages; systemctl restart kubelet");
    // flanneld is in no package that the lab can get, so only the API server judges its objects.
    lab.kubectl(&format!("apply --dry-run=server -f {}", deploy("manifests/flannel.yaml")));
    lab.kubectl(&format!("apply -f {}", deploy("manifests/ferrule.yaml")));
    lab.kubectl("-n kube-system rollout status daemonset/ferrule");

    node.sh(&format!(
        "modprobe vfio-pci; cd /sys/bus/pci/devices/{0}
         echo vfio-pci >driver_override; echo {0} >driver/unbind; echo {0} >/sys/bus/pci/drivers_probe
         /opt/cni/bin/dhcp daemon >/tmp/dhcp.log 2>&1 &",
        node.vf(1, 6)
    ));
    lab.nodes()[1].sh("ip address add 198.51.100.1/24 dev eth1
         dnsmasq --conf-file=/dev/null --port 0 --interface eth1 --no-ping --leasefile-ro \
             --dhcp-range 198.51.100.50,198.51.100.59");
    let apply = |example: &str, template: &str| {
        let (chart, values) = (deploy("chart"), deploy(&format!("examples/{example}.yaml")));
        control.sh(&format!(
            "helm template ferrule {chart} -n kube-system --kube-version 1.34.0 -f {values} \
                 -s templates/{template}.yaml | kubectl apply -f -"
        ));
    };
    let pods = |example: &str| deploy(&format!("examples/pods/{example}.yaml"));
    for example in ["kernel-vf", "dual-stack", "dhcp", "dpdk", "dpdk-mellanox"] {
        apply(example, "networks");
    }
    lab.kubectl(&format!("apply --dry-run=server -f {}", pods("dpdk-mellanox")));
    lab.wait_allocatable(node, POOL, 13);
    lab.kubectl("cordon node2");
    for example in ["kernel-vf", "dual-stack", "dhcp"] {
        lab.kubectl(&format!("apply -f {}", pods(example)));
    }
    lab.wait_ready(&["left", "right", "dual-stack", "dhcp"]);
    for (pod, prefix) in
        [("dual-stack", " 203.0.113."), ("dual-stack", " 2001:db8:1:"), ("dhcp", " 198.51.100.5")]
    {
        let addresses = lab.in_pod(pod, "ip -brief address");
        assert!(addresses.contains(prefix), "no{prefix} in {addresses}");
    }
    let right = lab.network_status("right")[1]["ips"][0].take();
    lab.in_pod("left", &format!("ping -c 1 -w 20 {right}"));
    lab.delete_pods(&["left", "right", "dual-stack"]);

    apply("dpdk", "pools");
    // Any change to a pod has the kubelet refresh its ConfigMap now, and not within a minute.
    lab.kubectl("-n kube-system annotate pods --all refresh=now");
    lab.wait_allocatable(node, "intel.com/dpdk", 1);
    // An emulated node has one CPU, and other pods have requested some of it.
    control.sh(&format!("sed 's/cpu: 1$/cpu: 100m/' {} | kubectl apply -f -", pods("dpdk")));
    lab.wait_ready(&["dpdk"]);
    lab.kubectl("uncordon node2");
    let seen = lab.kubectl(
        "exec dpdk -- sh -ec 'stat -c %u:%a /dev/vfio/[0-9]*; echo $PCIDEVICE_INTEL_COM_DPDK
                              grep -o \"/dev/hugepages hugetlbfs\" /proc/mounts
                              echo IPC_LOCK=$((0x$(grep CapEff /proc/1/status | cut -f2) >> 14 & 1))'",
    );
    assert_eq!(seen, format!("0:600\n{}\n/dev/hugepages hugetlbfs\nIPC_LOCK=1", node.vf(1, 6)));

    let uninstall = |end: &str| {
        let manifest = deploy("manifests/uninstall.yaml");
        control.sh(&format!(
            "kubectl delete --ignore-not-found -f {manifest} >&2; kubectl apply -f {manifest} >&2
             kubectl -n kube-system wait --for=condition={end} --timeout=170s job/ferrule-uninstall >&2
             kubectl -n kube-system logs job/ferrule-uninstall; kubectl delete -f {manifest} >&2"
        ))
    };
    let refusal = uninstall("Failed");
    for part in ["no node was changed", "node1:", "pod default/dhcp", "pod default/dpdk"] {
        assert!(refusal.contains(part), "no {part:?} in {refusal}");
    }
    lab.on_each_node(|node| drop(node.sh("test -e /etc/cni/net.d/00-multus.conf")));

    lab.delete_pods(&["dhcp", "dpdk"]);
    uninstall("Complete");
    lab.on_each_node(assert_handed_back);
    assert_eq!(leftovers(node), "");
}
