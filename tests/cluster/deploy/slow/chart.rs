//! The Helm chart's life on one node.

use ferrule_lab::{Lab, pod};
use serde_json::json;

use crate::release::{POOL, assert_handed_back, cards, helm_install, import, leftovers};

#[test]
#[ignore = "needs the lab: make test-slow"]
fn helm_installs_upgrades_and_uninstalls() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let before = cards(node);
    import(&lab, &["ferrule"]);
    helm_install(&lab, "");
    lab.wait_allocatable(node, POOL, 14);
    lab.apply(&[pod("vf", node, "vlan100", &[(POOL, 1)]), pod("plain", node, "", &[])]);
    lab.wait_ready(&["vf", "plain"]);

    let ferrule = "kubectl -n kube-system exec daemonset/ferrule -- ferrule";
    let rows = lab.control().json(&format!("{ferrule} status -o json"));
    let rows = rows.as_array().unwrap();
    let used: Vec<_> = rows.iter().filter(|row| !row["pod"].is_null()).collect();
    assert_eq!((rows.len(), used.len()), (14, 1));
    let (row, net1) = (used[0], &lab.network_status("vf")[1]);
    let address = format!("{}/24", net1["ips"][0].as_str().unwrap());
    assert_eq!(
        json!([row["pod"], row["network"], row["interface"], row["driver"], row["vlan"]]),
        json!(["default/vf", "default/vlan100", "net1", "igbvf", 100])
    );
    assert_eq!(
        json!([row["device"], row["mac"], row["addresses"]]),
        json!([net1["device-info"]["pci"]["pci-address"], net1["mac"], [address]])
    );
    let report = lab.control().sh(&format!("{ferrule} doctor"));
    assert!(report.lines().all(|line| line.starts_with("ok")), "{report}");

    // The chart's limits rest on these figures; `--nocapture` shows them.
    let peaks = node.sh(r#"for pid in $(pgrep -f '^/usr/bin/(ferrule|sriovdp)'); do
        echo "$(</proc/$pid/comm) $(awk '/VmHWM/ { print $2 }' /proc/$pid/status)" \
             "$(($(</sys/fs/cgroup$(cut -d: -f3 /proc/$pid/cgroup)/memory.peak) >> 10))"
        done"#);
    println!("program, peak RSS and its cgroup's peak, in KiB:\n{peaks}");
    assert_eq!(peaks.lines().count(), 2);
    let mut figures = peaks.split_whitespace().filter_map(|word| word.parse::<u32>().ok());
    assert!(figures.all(|kib| kib < 32 << 10), "over half of a limit: {peaks}");

    helm_install(&lab, "--set multus.logLevel=debug");
    assert_eq!(node.json("cat /etc/cni/net.d/00-multus.conf")["logLevel"], "debug");
    assert!(lab.in_pod("vf", "ip -4 address show net1").contains(&address));

    let refusal = lab.control().run(&format!("{ferrule} uninstall"));
    assert!(!refusal.ok());
    assert!(
        refusal.stderr.contains(r#"pod default/vf: network "default/vlan100" (net1"#),
        "{}",
        refusal.stderr
    );

    lab.delete_pods(&["vf"]);
    lab.control().sh("helm uninstall ferrule -n kube-system");
    assert_handed_back(node);
    lab.delete_pods(&["plain"]);
    assert_eq!((cards(node), leftovers(node)), (before, String::new()));
    assert!(!lab.kubectl("get roles,clusterroles,jobs -A -o name").contains("ferrule"));
}
