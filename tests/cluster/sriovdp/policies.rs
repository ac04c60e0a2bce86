//! Policies on the emulated card, with no kubelet and no API server.

use ferrule_lab::{Lab, Node};
use serde_json::{Value, json};

use crate::{EVENTS_ONLY, sh};

const FOLDERS: &str = "-kubelet-dir /tmp/k";
/// Of each VF of pf1, its netdev's MTU or else its driver.
const VFS: &str = r#"for vf in /sys/class/net/pf1/device/virtfn*; do
    cat $vf/net/*/mtu 2>/dev/null || basename "$(readlink $vf/driver)"; done | xargs"#;

fn policies(count: u32) -> Value {
    let policy = |name, vfs: &str, key: &str, value: Value| json!({"resourceName": name, "nicSelector": {"pfNames": [format!("pf1#{vfs}")]}, "numVfs": count, key: value});
    json!({"policies": [policy("big", "0-1", "mtu", json!(9000)), policy("dpdk", "2", "deviceType", json!("vfio-pci"))]})
}

fn prepare(node: &Node) {
    node.sh("mkdir -p /tmp/k/{device-plugins,plugins_registry}; [ ! -d /sys/module/vfio_pci ] || modprobe --remove vfio-pci");
}

fn await_pools(node: &Node) {
    sh(node, r#"shows 'big",state="healthy"} 2'; shows 'dpdk",state="healthy"} 1'"#);
}

#[test]
#[ignore = "needs the lab: make test"]
fn policies_make_vfs_once_the_host_has_let_go_of_the_old_ones() {
    let lab = Lab::vm();
    let node = lab.node();
    prepare(node);
    let other_pf = "stat -Lc %i /sys/class/net/pf0/device/virtfn0; ip link show pf0";
    let before = node.sh(other_pf);
    node.sh("ip address add 203.0.113.1/24 dev pf1v5");
    let mut config = policies(4);
    config["resourceList"] = json!([{"resourceName": "rest", "selectors": {"drivers": ["igbvf"]}}]);
    node.start_sriovdp(&config, &format!("{EVENTS_ONLY} {FOLDERS}"));

    let holder = "the host (it carries the host's address 203.0.113.1/24)";
    sh(
        node,
        r#"shows 'holder="the host'; shows 'rest",state="healthy"} 7'; logged 'waits on the host'"#,
    );
    let dry_run = node.json(&format!("sriovdp -dry-run=json {FOLDERS}"))["policies"][1].take();
    assert_eq!(dry_run["waitsFor"], json!([{"device": node.vf(1, 5), "holder": holder}]));
    assert_eq!(dry_run["changes"], json!(["remove the VFs", "make 4 VFs", "give VF 2 vfio-pci"]));
    assert!(node.run("ferrule doctor").stdout.contains(holder));
    assert_eq!(node.sh(VFS), ["1500"; 7].join(" "));

    node.sh("ip address flush dev pf1v5");
    await_pools(node);
    sh(node, r#"shows 'rest",state="healthy"} 8'"#);
    assert_eq!(
        node.sh(&format!("cat /sys/class/net/pf1/mtu; {VFS}")),
        "9000\n9000 9000 vfio-pci 1500"
    );

    // The first of these would keep the VFs as they are, if it were good.
    let made = "stat -Lc %i /sys/class/net/pf1/device/virtfn0";
    let first_vf = node.sh(made);
    config["policies"][0]["numVfs"] = 8.into();
    config["policies"][1]["numVfs"] = 3.into();
    config["policies"][1]["deviceType"].take();
    node.write("/etc/pcidp/config.json", &config.to_string());
    sh(node, "logged 'numVfs is 8, and the card allows 7'");
    node.until(&format!("[ \"$({VFS})\" = '9000 9000 1500 1500' ]"));
    assert_eq!((node.sh(made), node.sh(other_pf)), (first_vf, before));
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_kill_at_any_write_of_a_policy_is_finished_by_the_next_start() {
        let lab = Lab::vm();
        let node = lab.node();
        prepare(node);
        let files = [
            "class/net/pf1/device/sriov_numvfs",
            "bus/pci/drivers/igbvf/unbind",
            "bus/pci/drivers_probe",
        ];
        let files = files.map(|file| format!("-P $(realpath /sys/{file})")).join(" ");
        let vf = format!("/sys/devices/pci0000:00/*/*{}/driver_override", node.vf(1, 2));
        // The count goes to 0 and to its new value. Then come unbind, override, probe and override.
        for write in 1..=6 {
            let config = policies(3 + write % 2);
            node.write("/etc/pcidp/config.json", &config.to_string());
            let traced = node.run(&format!(
                "timeout 60 strace -f -o /dev/null -e trace=write -e inject=write:signal=KILL:when={write} \
                 {files} -P {vf} sriovdp {FOLDERS}"
            ));
            assert_eq!(traced.status, 137, "write {write}: {}", traced.stderr);
            node.start_sriovdp(&config, &format!("{EVENTS_ONLY} {FOLDERS}"));
            await_pools(node);
            assert_eq!(
                node.sh(VFS),
                ["9000 9000 vfio-pci", "9000 9000 vfio-pci 1500"][write as usize % 2]
            );
            node.sh("systemctl stop sriovdp");
        }
    }
}
