//! Runs that reset the card or are cut short, which the emulated one takes long to recover from.

use std::time::Duration;

use ferrule_lab::Lab;

use crate::{OURS, OUT, Run, state};

#[test]
#[ignore = "needs the lab: make test-slow"]
fn the_disruptive_checks_pass_and_are_undone() {
    let lab = Lab::vm();
    let run = Run::new(lab.node(), OURS, "--peer eth1 --quick --disruptive --only mtu,reset");
    assert_eq!((run.status, run.verdicts().len()), (0, 4));
    assert!(run.verdicts().values().all(|&verdict| verdict == "pass"));
    assert!(run.check("mtu")["evidence"].to_string().contains("frames of 9000 bytes come in"));
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_pf_that_is_down_and_has_no_vfs_is_tested_and_left_so() {
    let lab = Lab::vm();
    let node = lab.node();
    node.sh("echo 0 >/sys/class/net/pf0/device/sriov_numvfs; ip link set pf0 down");
    let run = Run::new(node, OURS, "--peer eth1 --quick --only vlan");
    assert_eq!((run.status, &run.report["rig"]["vfs"]), (0, &7.into()));
    assert!(!state(node).contains("0000:01:10.0"));
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_cut_cable_is_the_rigs_error_and_not_the_cards_failure() {
    let lab = Lab::vm();
    let (node, tap) = (lab.node(), format!("{}-eth1", lab.node().name()));
    lab.control().sh(&format!("ip link set {tap} nomaster"));
    let flags = "--pf pf0 --peer eth1 --only vlan --settle-ms 3000";
    let end = node.run(&format!("hwtests run {flags} --bin-dir {OURS} --out /tmp/report"));
    lab.control().sh(&format!("ip link set {tap} master wire"));
    assert!(
        end.stdout.contains("check the cable") && end.stdout.contains("0 fail"),
        "{}",
        end.stdout
    );
}

#[test]
#[ignore = "needs the lab: make test-slow"]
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
