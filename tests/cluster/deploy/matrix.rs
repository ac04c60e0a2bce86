//! The demo's path on one node, which is what each of the lab's other setups runs.

use ferrule_lab::Lab;

use crate::release::{cards, deploy, helm_install, import, leftovers};

#[test]
#[ignore = "needs the lab: make test-matrix"]
fn the_main_path_gives_two_pods_vfs_and_takes_them_back() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    import(&lab, &["ferrule"]);
    let before = cards(node);
    helm_install(&lab, "");
    lab.kubectl(&format!("apply -f {}", deploy("examples/pods/kernel-vf.yaml")));
    lab.wait_ready(&["left", "right"]);

    let status = lab.network_status("right");
    for (entry, interface) in [(0, "eth0"), (1, "net1")] {
        lab.in_pod("left", &format!("ping -c 1 -w 20 -I {interface} {}", status[entry]["ips"][0]));
    }
    assert_eq!(node.sh("ip link | grep -c 'vlan 100,'"), "2");

    lab.delete_pods(&["left", "right"]);
    assert_eq!((cards(node), leftovers(node)), (before, String::new()));
}
