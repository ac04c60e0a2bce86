//! Each of `ferrule doctor`'s findings, provoked on a real node; and a forced uninstall.

use ferrule_lab::{Lab, nad, pod};
use serde_json::{Value, json};

use crate::release::{POOL, assert_finds, cards, doctor, leftovers, pools};

fn sriov(name: &str, subnet: &str) -> Value {
    let ipam = json!({"type": "host-local", "subnet": subnet});
    json!({"cniVersion": "1.0.0", "name": name, "type": "sriov", "vlan": 7, "ipam": ipam})
}

#[test]
#[ignore = "needs the lab: make test"]
fn it_finds_faults_of_the_hardware_and_the_config_folder() {
    let lab = Lab::vm();
    let node = lab.node();
    // In a mount namespace of its own, the node has no IOMMU and the PFs have no VFs.
    let bare = node.json(
        "echo 0 >/tmp/zero
         unshare --mount bash -ec 'mount -t tmpfs none /sys/kernel/iommu_groups
             for pf in pf0 pf1; do mount --bind /tmp/zero /sys/class/net/$pf/device/sriov_numvfs; done
             ferrule doctor -o json || [ $? = 1 ]'",
    );
    assert_finds(&bare, "iommu", &["warning: no IOMMU is on"]);
    assert_finds(&bare, "vfs", &["warning: no VF is enabled on pf0, pf1"]);
    assert_finds(&bare, "config", &["problem: /etc/cni/net.d has no multus config"]);
    assert_finds(
        &bare,
        "token",
        &["problem: cannot use /etc/cni/net.d/multus.d/multus.kubeconfig"],
    );
    assert_finds(&bare, "pods", &["skipped"]);

    let unsafe_group = node.json(
        "group=$(readlink -f /sys/class/net/pf0v0/device/iommu_group)
         unshare --mount bash -ec \"mount -t tmpfs none $group; echo vfio-noiommu >$group/name
             ferrule doctor -o json || [ \\$? = 1 ]\"",
    );
    assert_finds(&unsafe_group, "iommu", &["is in vfio's no-IOMMU mode"]);

    let circular = json!({
        "name": "multus", "type": "multus", "readinessindicatorfile": "/tmp/never",
        "delegates": [{"name": "inner", "type": "multus"}],
    });
    node.write("/etc/cni/net.d/00-multus.conf", &circular.to_string());
    node.sh("mv /etc/cni/net.d/10-flannel.conflist /tmp/");
    let report = doctor(node, "");
    assert_finds(&report, "config", &["delegates to multus itself"]);
    assert_finds(&report, "flannel", &["multus waits for /tmp/never"]);
    node.sh("rm /etc/cni/net.d/00-multus.conf; mv /tmp/10-flannel.conflist /etc/cni/net.d/");

    let flannel = json!({"name": "cbr0", "type": "flannel", "subnetFile": "/tmp/subnet.env"});
    let multus = json!({"name": "multus", "type": "multus", "delegates": [flannel]});
    node.write("/etc/cni/net.d/00-multus.conf.cilium_bak", &multus.to_string());
    assert_finds(&doctor(node, ""), "config", &["Cilium moved"]);

    let unbound = node.vf(1, 6);
    node.sh(&format!(
        "mv /etc/cni/net.d/{{00-multus.conf.cilium_bak,70-multus.conf}}; rm /opt/cni/bin/bridge
         echo {unbound} >/sys/bus/pci/drivers/igbvf/unbind
         ip netns add stray; ip link set pf0v0 netns stray; ip link set pf0 vf 1 vlan 9"
    ));
    let report = doctor(node, "");
    assert_finds(&report, "iommu", &[]);
    assert_finds(&report, "vfs", &[]);
    assert_finds(&report, "drivers", &[&format!("VF {unbound} has no driver")]);
    assert_finds(&report, "config", &["10-flannel.conflist sorts before"]);
    assert_finds(&report, "delegates", &["conflist needs \"bridge\"", "delegate needs \"bridge\""]);
    assert_finds(&report, "flannel", &["subnet to /tmp/subnet.env"]);
    assert_finds(
        &report,
        "leaks",
        &["in a network namespace that no record names", "free but on VLAN 9"],
    );
    assert!(!node.run("ferrule doctor").ok());
}

/// The lab has no CRI-O, so this makes its calls: DEL with the config of the ADD.
#[test]
#[ignore = "needs the lab: make test"]
fn under_cri_o_a_pod_from_before_the_uninstall_is_still_deleted() {
    let lab = Lab::vm();
    let node = lab.node();
    let flannel = node.json("cat /etc/cni/net.d/10-flannel.conflist");
    let config =
        json!({"cniVersion": "0.4.0", "name": "m", "type": "multus", "delegates": [flannel]});
    node.write("/etc/cni/net.d/00-multus.conf", &config.to_string());
    node.sh(
        "export CNI_CONTAINERID=old CNI_NETNS=/run/netns/old CNI_IFNAME=eth0 CNI_PATH=/opt/cni/bin
         cp /etc/cni/net.d/00-multus.conf /tmp/cached; ip netns add old
         CNI_COMMAND=ADD /opt/cni/bin/multus </tmp/cached
         trap 'rm -r /run/crio' EXIT; mkdir /run/crio; touch /run/crio/crio.sock
         ferrule uninstall
         test ! -e /etc/cni/net.d/00-multus.conf -a ! -e /opt/cni/bin/sriov
         CNI_COMMAND=DEL /opt/cni/bin/multus </tmp/cached",
    );
    assert_eq!(leftovers(node), "");
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn it_finds_faults_of_pods_repairs_a_leak_and_uninstalls_by_force() {
        let lab = Lab::cluster(1);
        let node = lab.node();
        let before = cards(node);
        node.start_sriovdp(&pools(), "");
        lab.admit_multus();
        let mut trusting = sriov("trusting", "203.0.113.0/24");
        trusting["trust"] = json!("ON");
        let mut elsewhere = pod(
            "elsewhere",
            node,
            r#"[{"name": "shared", "default-route": ["198.51.100.1"]}]"#,
            &[],
        );
        elsewhere["spec"]["nodeName"] = json!("far");
        lab.apply(&[
            nad("shared", Some(POOL), &sriov("shared", "198.51.100.0/24")),
            nad("trusting", Some(POOL), &trusting),
            nad("bond", None, &json!({"type": "bond", "ipam": {"type": "dhcp"}})),
            pod("early", node, "shared", &[]),
        ]);
        lab.wait_ready(&["early"]);
        lab.enable_multus(&json!({}));
        lab.wait_allocatable(node, POOL, 14);
        lab.apply(&[pod("served", node, "shared", &[(POOL, 1)])]);
        lab.wait_ready(&["served"]);

        // A sandbox whose namespace goes with no DEL, and a lease of nobody's.
        let taken = lab.network_status("served")[1]["device-info"]["pci"]["pci-address"].clone();
        let leaked = [node.vf(0, 0), node.vf(0, 1)].into_iter().find(|vf| taken != *vf).unwrap();
        let mut config = sriov("shared", "198.51.100.0/24");
        config["deviceID"] = json!(leaked);
        node.sh_with(
        "ip netns add lost
         CNI_COMMAND=ADD CNI_CONTAINERID=lost CNI_NETNS=/run/netns/lost CNI_IFNAME=net1 CNI_PATH=/opt/cni/bin sriov
         ip netns delete lost
         printf 'nobody\\r\\nnet1' >/var/lib/cni/networks/shared/198.51.100.99",
        &config.to_string(),
    );
        node.until(&format!("ls /sys/bus/pci/devices/{leaked}/net/*"));

        // The controller manager soon deletes a pod whose node does not exist, so it comes last.
        lab.apply(&[elsewhere]);
        let report = doctor(node, "");
        node.write(
            "/tmp/pools.json",
            r#"{"resourceList": [{"resourceName": "a", "selectors": {"vendor": ["8086"]}}]}"#,
        );
        let migration = doctor(node, "--migrate --pools /tmp/pools.json");
        let stray = "warning: 198.51.100.99 is leased";
        assert_finds(&report, "config", &[]);
        assert_finds(&report, "token", &[]);
        assert_finds(&report, "delegates", &["needs \"bond\"", "needs the DHCP daemon"]);
        assert_finds(&report, "pods", &["pod default/early runs without default/shared"]);
        assert_finds(
            &report,
            "ranges",
            &["default/shared gives out the same host-local range on far, node1"],
        );
        assert_finds(
            &report,
            "leaks",
            &[&format!("problem: VF {leaked} is still recorded"), stray],
        );
        assert_finds(&migration, "networks", &["network default/trusting"]);
        assert_finds(&migration, "pools", &["vendor"]);
        assert_finds(&migration, "pods", &["pod default/elsewhere"]);

        assert_finds(
            &doctor(node, "--repair"),
            "leaks",
            &[&format!("repaired: released VF {leaked}"), stray],
        );
        assert_finds(&doctor(node, ""), "leaks", &[stray]);
        let table = node.sh("ferrule status");
        assert_eq!(table.lines().filter(|line| line.contains("198.51.100.")).count(), 1, "{table}");

        node.sh("ferrule uninstall --force");
        assert_eq!(cards(node), before);
        lab.in_pod("served", "ping -c 1 -w 10 192.0.2.11; ! ip link show net1");
        lab.delete_pods(&["early", "served"]);
        assert_eq!(leftovers(node), "./networks/shared/198.51.100.99");
    }
}
