//! A pod that replaces another on a full pool.

use ferrule_lab::{Lab, nad, pod};
use serde_json::json;

use crate::release::{POOL, cards, leftovers};

/// The kubelet hands the VF on when the old pod's containers have ended, and sends its DEL after that.
#[test]
#[ignore = "needs the lab: make test-slow"]
fn no_add_fails_while_the_last_pods_del_is_still_to_come() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let before = cards(node);
    let pool = json!({"resourceName": "sriov", "selectors": {"pfNames": ["pf0#0"]}});
    node.start_sriovdp(&json!({"resourceList": [pool]}), "");
    lab.enable_multus(&json!({}));
    lab.wait_allocatable(node, POOL, 1);
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let config = json!({"cniVersion": "1.0.0", "name": "one", "type": "sriov", "ipam": ipam});
    lab.apply(&[nad("one", Some(POOL), &config), pod("p0", node, "one", &[(POOL, 1)])]);
    lab.wait_ready(&["p0"]);
    for round in 1..=8 {
        let (old, new) = (format!("p{}", round - 1), format!("p{round}"));
        lab.apply(&[pod(&new, node, "one", &[(POOL, 1)])]);
        let start = std::time::Instant::now();
        // With no grace the scheduler frees the VF at once, which is the widest window.
        lab.kubectl(&format!("delete pod {old} --force --grace-period=0"));
        lab.wait_ready(&[&new]);
        println!("{new} took {:.1?}", start.elapsed());
    }
    assert_eq!(lab.kubectl("get events --field-selector reason=FailedCreatePodSandBox"), "");
    lab.delete_pods(&["p8"]);
    assert_eq!((cards(node), leftovers(node)), (before, String::new()));
}
