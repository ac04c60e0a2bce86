//! The suite on a machine that others use too.

use std::time::Duration;

use ferrule_lab::Lab;

use crate::{OURS, OUT, state};

#[test]
#[ignore = "needs the lab: make test"]
fn ports_and_vfs_in_use_are_refused() {
    let lab = Lab::vm();
    let node = lab.node();
    let refuses = |ports: &str, reason: &str| {
        let end = node.run(&format!("hwtests run {ports} --bin-dir {OURS} --out {OUT} --only rig"));
        assert!(end.status == 2 && end.stderr.contains(reason), "{ports}: {}", end.stderr);
    };
    let before = state(node);
    refuses("--pf eth0", "eth0 carries the default route");
    refuses("--pf pf0 --peer eth0", "eth0 carries the default route");
    refuses("--pf eth1", "eth1 offers no VFs");
    refuses("--pf pf0 --peer pf0v1", "no cable is between");

    node.sh("ip address add 198.51.100.1/24 dev pf0v2");
    refuses("--pf pf0", "pf0v2 has the address 198.51.100.1");
    node.sh("ip netns add pod; ip link set pf0v2 netns pod");
    refuses("--pf pf0", "is in another network namespace");
    refuses("--pf pf1 --peer pf0", "is in another network namespace");
    node.sh("ip -n pod link set pf0v2 netns 1");
    assert_eq!(state(node), before);
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_interrupted_run_restores_at_once_and_a_killed_one_at_the_next_start() {
    let lab = Lab::vm();
    let node = lab.node();
    // The machine's own settings are cleared for the run, so they too must come back.
    node.sh("ip link set pf0 vf 4 vlan 44");
    let before = state(node);
    let stop_with = |signal| {
        node.within(Duration::from_secs(60)).run(&format!(
            "hwtests run --pf pf0 --peer eth1 --bin-dir {OURS} --out {OUT} --only churn-soak &
             until ip link show pf0 | grep 'vlan 10[0-9]' >/dev/null; do kill -0 $!; done
             kill -{signal} $!; wait $!"
        ))
    };

    let interrupted = stop_with("INT");
    assert!(interrupted.status == 1 && interrupted.stdout.contains("NOT PASSED (interrupted)"));
    assert_eq!(state(node), before);

    assert_eq!(stop_with("KILL").status, 137);
    assert_ne!(state(node), before);
    let in_use = node.run("ip address add 198.51.100.1/24 dev pf0; hwtests restore");
    assert!(!in_use.ok() && in_use.stderr.contains("198.51.100.1"), "{}", in_use.stderr);
    node.sh("ip address flush dev pf0");
    let next =
        node.sh(&format!("hwtests run --pf pf1 --bin-dir {OURS} --out {OUT} --only rig 2>&1"));
    assert!(next.starts_with("Restoring 0000:01:00.0"), "{next}");
    assert_eq!(state(node), before);
    node.sh("ip link set pf0 vf 4 vlan 0");
}
