//! The bond example, whether its plugin or its pod makes the bond.

use ferrule_lab::Lab;

use crate::release::{cards, deploy, leftovers};

/// Starts the example's pod from `pods`, and takes the port of its active leg away.
pub(crate) fn outlives_a_port(lab: &Lab, pods: &str) {
    let node = lab.node();
    let before = cards(node);
    lab.control().sh(&format!(
        "helm install ferrule {} -n kube-system -f {} --wait \
             --set 'pools[0].selectors.pfNames={{pf0}},pools[1].selectors.pfNames={{pf1}}'",
        deploy("chart"),
        deploy("examples/bond.yaml")
    ));
    lab.kubectl(&format!("apply -f {}", deploy(&format!("examples/pods/{pods}"))));
    lab.wait_ready(&["bond"]);

    node.sh("ip address add 203.0.113.1/24 dev eth1");
    let talks_through = |leg: &str| {
        lab.control().until(&format!(
            "kubectl exec bond -- sh -ec 'grep -x {leg} /sys/class/net/net3/bonding/active_slave
                                          ping -c 1 -W 2 203.0.113.1'"
        ));
    };
    let active = lab.kubectl("exec bond -- cat /sys/class/net/net3/bonding/active_slave");
    let (port, other) = if active == "net1" { ("pf0", "net2") } else { ("pf1", "net1") };
    talks_through(&active);
    node.sh(&format!("ip link set {port} down"));
    talks_through(other);
    node.sh(&format!("ip link set {port} up"));

    lab.delete_pods(&["bond"]);
    assert_eq!((cards(node), leftovers(node)), (before, String::new()));
}
