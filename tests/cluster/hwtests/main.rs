//! `hwtests` on the emulated card: its verdicts, that its checks can fail, and that it does no harm.

mod dpdk_pod;
mod handover;
mod peers;
mod remote;
mod rig;
mod safety;
mod slow;
mod stack;
mod stand_ins;
mod tools;
mod verdicts;

use std::collections::BTreeMap;
use std::time::Duration;

use ferrule_lab::Node;
use serde_json::Value;

const OURS: &str = "/usr/local/bin";
const OUT: &str = "/lab/scratch/report";

/// What a run left.
struct Run {
    status: i32,
    terminal: String,
    report: Value,
}

impl Run {
    /// Runs on `pf0` with the programs of `bin_dir`, which must leave the node as it was.
    fn new(node: &Node, bin_dir: &str, flags: &str) -> Self {
        let before = state(node);
        let end = node
            .within(Duration::from_secs(1800))
            .run(&format!("hwtests run --pf pf0 --bin-dir {bin_dir} --out {OUT} {flags} 2>&1"));
        println!("{}", end.stdout);
        assert_eq!(state(node), before);
        let report = node.json(&format!("cat {OUT}/report.json"));
        Self { status: end.status, terminal: end.stdout, report }
    }

    fn verdicts(&self) -> BTreeMap<&str, &str> {
        let checks = self.report["checks"].as_array().unwrap().iter();
        checks.map(|c| (c["id"].as_str().unwrap(), c["verdict"].as_str().unwrap())).collect()
    }

    fn check(&self, id: &str) -> &Value {
        self.report["checks"].as_array().unwrap().iter().find(|check| check["id"] == id).unwrap()
    }

    /// The claims of a check that did not hold, each with what was seen.
    fn broken(&self, id: &str) -> Vec<String> {
        let evidence = self.check(id)["evidence"].as_array().unwrap().iter();
        let text = |finding: &Value, key| finding[key].as_str().unwrap().to_owned();
        let broken = evidence.filter(|finding| finding["outcome"] == "broken");
        broken.map(|finding| text(finding, "claim") + ": " + &text(finding, "observed")).collect()
    }
}

/// A folder of our programs in which `sriov` is this script. It can call the true one as `$real`.
fn plugin(node: &Node, script: &str) -> &'static str {
    node.write("/tmp/faulty/sriov", &format!("#!/bin/sh\nreal={OURS}/sriov\n{script}\n"));
    node.sh(&format!("chmod +x /tmp/faulty/sriov; ln -sf {OURS}/multus /tmp/faulty"));
    "/tmp/faulty"
}

/// The committed verdict of each check.
fn expected() -> BTreeMap<&'static str, &'static str> {
    let lines = include_str!("expected.txt").lines().filter(|line| !line.starts_with('#'));
    let entry = |line: &'static str| {
        let words: Vec<_> = line.split_whitespace().collect();
        assert!(words.len() > 4, "explain this verdict: {line}");
        (words[0], words[1])
    };
    lines.map(entry).collect()
}

/// All that a run borrows, as `ip` and the file system show it. A VF that is bound again makes up
/// a new permanent address, which nothing can set.
fn state(node: &Node) -> String {
    node.sh(". /lab/guest/cards.sh; card_state | sed 's/ permaddr [0-9a-f:]*//'
             ip -oneline link show eth1 | sed -E 's/^[0-9]+: //; s/ (qdisc|state) [a-zA-Z_]+//g'
             ls -d /sys/bus/pci/drivers/igbvf/0* /run/hwtests/* /run/k8s* /var/lib/cni/* 2>/dev/null || true")
}
