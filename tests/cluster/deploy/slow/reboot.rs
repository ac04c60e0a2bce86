//! A power cut on a node that has pods, and `helm uninstall` while they run.

use ferrule_lab::{Lab, pod};
use serde_json::json;

use crate::release::{POOL, assert_handed_back, helm_install, import, leftovers};

#[test]
#[ignore = "needs the lab: make test-slow"]
fn pods_get_their_networks_again_after_a_reboot_and_keep_them_until_forced() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    import(&lab, &["ferrule"]);
    helm_install(&lab, "");
    lab.wait_allocatable(node, POOL, 14);
    // The kubelet fails a pod that it admits ahead of the device plugin, so a controller must own it.
    let spec = pod("", node, "vlan100", &[(POOL, 1)]);
    let labels = json!({"app": "survivor"});
    let metadata = json!({"labels": labels, "annotations": spec["metadata"]["annotations"]});
    lab.apply(&[json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "survivor"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": spec["spec"]}},
    })]);
    lab.kubectl("rollout status daemonset/survivor");
    let holders = "ferrule status -o json | jq -r '.[].container // empty'";
    let former = node.sh(holders);

    node.reboot();
    node.until(&format!("[[ $({holders}) =~ ^[0-9a-f]+$ && $({holders}) != {former} ]]"));
    lab.control()
        .until("kubectl exec daemonset/survivor -- ip -4 address show net1 | grep 198.51.100.");
    let report =
        node.until("ferrule doctor | tee /tmp/report; if grep -qv ^ok /tmp/report; then false; fi");
    assert_eq!(
        node.sh("ls /var/lib/cni/networks/{cbr0,vlan100} | grep -c '^[0-9]'"),
        "2",
        "{report}"
    );

    assert!(!lab.control().run("helm uninstall ferrule -n kube-system").ok());
    let refusal = lab.kubectl("-n kube-system logs job/ferrule-uninstall");
    assert!(refusal.contains("pod default/survivor-"), "{refusal}");
    lab.control().sh("helm rollback ferrule 1 -n kube-system");
    helm_install(&lab, "--set uninstall.force=true");
    lab.control().sh("helm uninstall ferrule -n kube-system");
    assert_handed_back(node);
    assert_eq!(node.sh("ls /sys/class/net | grep -c '^pf.v'"), "14");

    lab.kubectl("delete daemonset survivor --cascade=foreground");
    assert_eq!(leftovers(node), "");
}
