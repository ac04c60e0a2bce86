//! The node keeps the NIC that it is reached by.

use ferrule_lab::Lab;
use serde_json::json;

use crate::{EVENTS_ONLY, config, sh};

#[test]
#[ignore = "needs the lab: make test"]
fn the_nic_under_the_default_route_is_withheld_even_while_that_is_down() {
    let lab = Lab::vm();
    let node = lab.node();
    let eth1 = sh(node, "basename $(readlink -f /sys/class/net/eth1/device/..)");
    let everything = json!({"resourceName": "all", "selectors": {}});
    let healthy = |pool, count| format!(r#"shows '{pool}",state="healthy"}} {count}'"#);
    node.start_sriovdp(&config(json!([everything])), EVENTS_ONLY);
    // The VFs and eth1, but neither the PFs nor eth0.
    sh(node, &healthy("all", 15));

    sh(
        node,
        &format!(
            "ip -batch - <<<'link set eth1 down
             link add bond9 type bond
             link set eth1 master bond9
             link add br9 type bridge
             link set bond9 master br9 up
             link set br9 up
             link add link br9 name br9.7 up type vlan id 7
             route add default dev br9.7 metric 900'
             {}; shows 'state=\"unhealthy\"}} 0'",
            healthy("all", 14)
        ),
    );
    sh(
        node,
        "ip link delete br9; ip link delete bond9; ip route flush default; systemctl restart sriovdp",
    );
    sh(node, &healthy("all", 14));
    let report = node.json("sriovdp --dry-run=json");
    let row = report["devices"].as_array().unwrap().iter().find(|row| row["id"] == eth1).unwrap();
    assert_eq!(row["reason"], "intel.com/all: it carries the default route");

    // In the same pool, because a move to another waits for a kubelet, and this node may have none.
    let named = json!({"resourceName": "all", "selectors": [{}, {"pciAddresses": [eth1]}]});
    node.write("/etc/pcidp/config.json", &config(json!([named])).to_string());
    sh(node, &healthy("all", 15));
}
