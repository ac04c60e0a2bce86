//! The chart's agent gives a running pod a VF, and takes it away.

use std::time::Instant;

use ferrule_lab::{Lab, nad, pod, wait_for};
use serde_json::json;

use crate::release::{POOL, cards, helm_install, import, leftovers};

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_vf_that_a_pod_holds_is_plugged_and_unplugged() {
    let lab = Lab::cluster(1);
    let (node, untouched) = (lab.node(), cards(lab.node()));
    import(&lab, &["ferrule"]);
    helm_install(&lab, "--set installer.hotPlug=true,installer.socket=true");
    lab.wait_allocatable(node, POOL, 14);
    let dual = |number: u8| {
        let ranges = json!([[{"subnet": format!("10.{number}.0.0/24")}], [{"subnet": format!("2001:db8:{number}::/64")}]]);
        let ipam = json!({"type": "host-local", "ranges": ranges, "routes": [{"dst": format!("10.10{number}.0.0/16")}]});
        nad(
            &format!("dual{number}"),
            Some(POOL),
            &json!({"cniVersion": "1.0.0", "type": "sriov", "ipam": ipam}),
        )
    };
    lab.apply(&[dual(1), dual(2), dual(3)]);
    lab.apply(&[
        pod("peer", node, "vlan100", &[(POOL, 1)]),
        pod("web", node, "dual1, dual2, dual3", &[(POOL, 4)]),
    ]);
    lab.wait_ready(&["peer", "web"]);
    // Their waits have overlapped, and each is ready all the same.
    let seen = lab.in_pod("web", "ip -6 -o address show scope global -tentative | cut -d' ' -f2 | sort | xargs; ip route | grep -c '^10.10'");
    assert_eq!(seen, "net1 net2 net3\n3");

    let edit = |networks: &str, count: usize| {
        lab.kubectl(&format!(
            "annotate --overwrite pod web k8s.v1.cni.cncf.io/networks={networks}"
        ));
        let start = Instant::now();
        let status = wait_for("the status", || {
            Some(lab.network_status("web"))
                .filter(|status| status.as_array().unwrap().len() == count)
        });
        println!("{networks} took {:.1?}", start.elapsed());
        status
    };
    let target = lab.network_status("peer")[1]["ips"][0].as_str().unwrap().to_owned();
    for _ in 0..2 {
        let status = edit("dual1,dual2,dual3,vlan100", 5);
        assert!(
            status[4]["interface"] == "net4" && status[4]["device-info"]["type"] == "pci",
            "{status}"
        );
        lab.in_pod("web", &format!("ping -c 1 -w 10 {target}"));
        edit("dual1,dual2,dual3", 4);
        assert_eq!(node.sh("ip link | grep -c 'vlan 100'"), "1");
    }
    edit("vlan100", 2);
    lab.delete_pods(&["peer", "web"]);
    assert_eq!((cards(node), leftovers(node)), (untouched, String::new()));
}
