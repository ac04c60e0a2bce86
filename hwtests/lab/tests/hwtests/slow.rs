//! The checks that reset the card, which the emulated one takes long to recover from.

use ferrule_lab::Lab;

use crate::{OURS, Run, state};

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
