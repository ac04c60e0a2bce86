//! A pod keeps its VFs, and a pool its size, whatever restarts.

use ferrule_lab::{Lab, Node, pod};
use serde_json::json;

use crate::{EVENTS_ONLY, config, pid, sh, variables};

const FILES: &str = "stat -c '%n %i %y' /run/k8s.cni.cncf.io/devinfo/dp/*";

/// Runs a script, and waits until the kubelet has begun to watch the pool anew.
fn registers_again(node: &Node, script: &str) {
    sh(
        node,
        &format!(
            r#"count() {{ get metrics | grep '^sriovdp_registrations_total{{resource="intel.com/bond"}}'; }}
               before=$(count); {script}
               until [ "$(count)" != "$before" ]; do sleep 0.1; done; offered bond 14"#
        ),
    );
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn both_registration_modes_survive_restarts_and_a_held_vf_waits_for_its_pod() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let selectors = json!({"devices": ["10ca"], "linkTypes": ["ether"]});
    let bond = config(json!([
        // The kubelet reserves this prefix.
        {"resourcePrefix": "kubernetes.io", "resourceName": "refused", "selectors": {"vendors": ["1af4"]}},
        {"resourceName": "bond", "selectors": selectors, "allocationPolicy": "spread"},
    ]));
    node.start_sriovdp(&bond, EVENTS_ONLY);
    sh(
        node,
        "logged 'intel.com/bond: registered'; logged 'kubernetes.io/refused: the kubelet refused it'",
    );
    lab.apply(&[pod("holder", node, "", &[("intel.com/bond", 2)])]);
    lab.wait_ready(&["holder"]);

    let pid = pid(&lab, "holder");
    let variables = variables(node, &pid);
    let mut legs: Vec<_> =
        variables[0].trim_start_matches("PCIDEVICE_INTEL_COM_BOND=").split(',').collect();
    legs.sort();
    assert_eq!(legs, [node.vf(0, 0), node.vf(1, 0)], "one leg on each PF");
    let files =
        sh(node, &format!("ip link set pf0v0 netns {pid}; ip link set pf1v0 netns {pid}; {FILES}"));

    for (mode, folder) in [("watcher", "plugins_registry"), ("direct", "device-plugins")] {
        node.start_sriovdp(&bond, &format!("{EVENTS_ONLY} -registration {mode}"));
        sh(
            node,
            &format!("logged 'bond: registered, on /var/lib/kubelet/{folder}/'; offered bond 14"),
        );
        registers_again(node, &format!("rm /var/lib/kubelet/{folder}/intel.com_bond.sock"));
        registers_again(node, "systemctl restart kubelet");
        assert_eq!(sh(node, FILES), files, "{mode}");
    }
    sh(node, &format!("logged 'kubernetes.io/refused: the kubelet refused it'; kill -0 {pid}"));

    let renamed = config(json!([{"resourceName": "renamed", "selectors": selectors}]));
    node.write("/etc/pcidp/config.json", &renamed.to_string());
    let two_wait = r#"shows 'renamed",state="waiting"} 2'; offered renamed 12; offered bond 0"#;
    sh(node, &format!("{two_wait}; systemctl restart sriovdp; {two_wait}"));
    sh(
        node,
        &format!(
            "nsenter -t {pid} -n sh -c 'ip link set pf0v0 netns 1; ip link set pf1v0 netns 1'; {two_wait}"
        ),
    );
    lab.delete_pods(&["holder"]);
    println!("a deleted pod's VFs: {} ms", sh(node, "timed renamed 14"));
}
