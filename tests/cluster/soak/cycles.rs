//! Attach and detach cycles with kills, lost namespaces, late DELs and a full disk.

use std::time::Duration;

use ferrule_lab::{Lab, binaries};
use serde_json::json;

const STATE: &str = ". /lab/guest/cards.sh; card_state";

/// Abuses 13 VFs. The 14th belongs to a bystander, who pings the plain NIC all along.
pub(crate) fn run(cycles: u64) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let lab = Lab::vm();
    let node = lab.node();
    let before = node.sh(STATE);
    let load = lab.send(&binaries().join("load"));
    node.sh(&format!(
        "cp {load} /tmp/; mkdir -p /var/lib/cni; mount -t tmpfs -o size=2m state /var/lib/cni
         ip netns add bystander; ip address add 203.0.113.1/24 dev eth1"
    ));

    let bystander = |verb: &str| {
        let ipam = json!({"type": "host-local", "subnet": "203.0.113.0/24"});
        let config = json!({"cniVersion": "1.0.0", "name": "bystander", "type": "sriov", "deviceID": node.vf(0, 0), "ipam": ipam});
        let call = format!(
            "CNI_COMMAND={verb} CNI_CONTAINERID=bystander CNI_NETNS=/run/netns/bystander \
             CNI_IFNAME=net1 CNI_PATH=/opt/cni/bin /opt/cni/bin/sriov"
        );
        node.sh_with(&call, &config.to_string());
    };
    bystander("ADD");
    node.until("ip netns exec bystander ping -c 1 -W 1 203.0.113.1");
    // Each ping is waited for, so none is in flight when the loop ends.
    node.sh("ip netns exec bystander sh -c 'until [ -e /tmp/enough ]; do
             ping -q -c 10 -i 0.1 -W 10 203.0.113.1 | grep transmitted
         done; echo done' >/tmp/pings &");

    let vfs: Vec<_> = (1..14).map(|vf| node.vf(vf / 7, vf % 7)).collect();
    let tally = node.within(Duration::from_secs(120 + 2 * cycles)).json(&format!(
        "/tmp/load soak --cycles {cycles} --seed {seed} --filler /var/lib/cni/filler {}",
        vfs.join(" ")
    ));
    println!("seed {seed}: {tally}");
    assert_eq!(tally["cycles"], cycles);
    for abuse in [
        "ADDs killed",
        "DELs killed",
        "late DELs",
        "namespaces lost before DEL",
        "ADDs refused by a full disk",
    ] {
        assert!(tally[abuse].is_u64(), "there were no {abuse}: {tally}");
    }

    node.until("touch /tmp/enough; grep -q done /tmp/pings");
    let pings = node.sh("grep transmitted /tmp/pings");
    println!("the bystander sent {} pings", pings.lines().count() * 10);
    assert!(pings.lines().all(|line| line.contains(" 10 received")), "pings were lost:\n{pings}");
    bystander("DEL");

    assert_eq!(node.sh(STATE), before);
    let left = "find /var/lib/cni -type f ! -name '*lock' ! -name 'last_reserved_ip.*'";
    assert_eq!(node.sh(left), "");
}
