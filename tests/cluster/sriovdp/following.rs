//! Changes to the cards and to the config reach the kubelet.

use ferrule_lab::{Lab, quote};
use serde_json::{Value, json};

use crate::{EVENTS_ONLY, config, sh};

/// Updates `/etc/pcidp` as the kubelet updates a ConfigMap's volume.
fn swap(text: &str) -> String {
    format!(
        r#"cd /etc/pcidp; new=$(mktemp -d ..XXXX); echo {} >"$new/config.json"
           ln -s "$new" ..data_tmp; mv -T ..data_tmp ..data"#,
        quote(text)
    )
}

fn pools(first: &str) -> Value {
    config(json!([
        {"resourceName": "dpdk", "selectors": {"drivers": ["vfio-pci"]}},
        {"resourceName": "first", "selectors": {"pfNames": [first], "drivers": ["igbvf"]}},
        {"resourceName": "wired", "selectors": {"pfNames": ["pf1"]}, "requireCarrier": true, "carrierDampingSeconds": 1},
    ]))
}

#[test]
#[ignore = "needs the lab: make test"]
fn pools_follow_the_cards_and_the_config() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    node.start_sriovdp(&pools("pf0#0-4"), EVENTS_ONLY);
    sh(node, "until get readyz; do sleep 0.1; done; offered first 5; offered wired 7");
    sh(node, &format!("{}; ln -sf ..data/config.json .", swap(&pools("pf0#0-4").to_string())));
    let change = |what: &str, script: &str, outcome: &str| {
        println!("{what}: {} ms", sh(node, &format!("{{ {script}\n}} >&2; timed {outcome}")));
    };

    change("a ConfigMap's swap", &swap(&pools("pf0").to_string()), "first 7");
    sh(node, &format!("{}; logged 'keeping the last good config'; offered first 7", swap("{")));
    change("a second swap", &swap(&pools("pf0#0-5").to_string()), "first 6");

    let vf = node.vf(0, 0);
    change("a VF unbound", &format!("echo {vf} >/sys/bus/pci/drivers/igbvf/unbind"), "first 5");
    sh(
        node,
        r#"shows 'first",state="unhealthy"} 1'; [ ! -e /var/lib/kubelet/plugins_registry/intel.com_dpdk.sock ]"#,
    );
    change("an empty pool's first VF", &format!("to_vfio {vf}"), "dpdk 1");
    change("a VF rebound", &format!("to_vfio {}", node.vf(0, 1)), "dpdk 2");

    change(
        "a VF bridged on the host",
        "ip link add br9 type bridge; ip link set pf0v2 master br9",
        "first 3",
    );
    change("a VF taken by no pod", "ip netns add thief; ip link set pf0v3 netns thief", "first 2");
    sh(
        node,
        "logged 'the host uses it under br9'; logged 'in another network namespace, and no pod holds it'",
    );
    change("both given back", "ip link delete br9; ip -n thief link set pf0v3 netns 1", "first 4");

    change(
        "carrier lost, with 1 s of damping",
        "ip link set pf0 down; ip link set pf1 down",
        "wired 0",
    );
    sh(node, "offered first 4; ip link set pf0 up; ip link set pf1 up; offered wired 7");

    let count = "/sys/class/net/pf1/device/sriov_numvfs";
    change("VFs removed", &format!("echo 0 >{count}"), "wired 0");
    change("VFs created", &format!("echo 2 >{count}"), "wired 2");
    assert_eq!(sh(node, "set -- /run/k8s.cni.cncf.io/devinfo/dp/*; echo $#"), "8");
    lab.wait_allocatable(node, "intel.com/wired", 2);
}
