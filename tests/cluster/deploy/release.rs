//! The images and the chart, as these tests use them.

use ferrule_lab::{Lab, Node, checkout, quote};
use serde_json::{Value, json};

pub(crate) const POOL: &str = "intel.com/sriov";

/// A path under `deploy/`, as one word of a script.
pub(crate) fn deploy(path: &str) -> String {
    quote(&checkout().join("deploy").join(path).to_string_lossy())
}

/// Makes the images of the programs under test and imports these. The nodes lose the lab's own copies of the
/// plugins, so that only an installer can supply them.
pub(crate) fn import(lab: &Lab, images: &[&str]) {
    lab.control().sh(&deploy("../tests/lab/control/images.sh"));
    lab.on_each_node(|node| {
        for image in images {
            node.import_image(&format!("/lab/scratch/{image}-amd64.tar"));
        }
        node.sh("rm /opt/cni/bin/{multus,sriov}");
    });
}

/// Installs or upgrades the chart with the kernel-VF example, and waits for its pods.
pub(crate) fn helm_install(lab: &Lab, options: &str) {
    let (chart, values) = (deploy("chart"), deploy("examples/kernel-vf.yaml"));
    lab.control().sh(&format!(
        "helm upgrade --install ferrule {chart} -n kube-system -f {values} {options}
         kubectl -n kube-system rollout status daemonset/ferrule"
    ));
}

/// The level and message of each of `doctor`'s findings for one check, less those that say "ok".
pub(crate) fn findings(report: &Value, check: &str) -> Vec<String> {
    let all = report.as_array().expect("a report is a list");
    assert!(all.iter().any(|finding| finding["check"] == check), "no {check} in {report:#}");
    let line = |finding: &Value| {
        let text = |key: &str| finding[key].as_str().unwrap_or_default().to_owned();
        assert!(text("level") == "repaired" || !text("fix").is_empty(), "no fix in {finding}");
        format!("{}: {}", text("level"), text("message"))
    };
    all.iter().filter(|it| it["check"] == check && it["level"] != "ok").map(line).collect()
}

pub(crate) fn doctor(node: &Node, flags: &str) -> Value {
    node.json(&format!("ferrule doctor -o json {flags} || [ $? = 1 ]"))
}

/// Fails unless the check has exactly these findings, each known by a part of its text.
#[track_caller]
pub(crate) fn assert_finds(report: &Value, check: &str, expected: &[&str]) {
    let found = findings(report, check);
    let each = expected.iter().all(|part| found.iter().any(|line| line.contains(part)));
    assert!(each && found.len() == expected.len(), "{check}: wanted {expected:#?}, got {found:#?}");
}

pub(crate) fn pools() -> Value {
    json!({"resourceList": [{"resourceName": "sriov", "selectors": {"drivers": ["igbvf"]}}]})
}

pub(crate) fn cards(node: &Node) -> String {
    node.sh(". /lab/guest/cards.sh; card_state")
}

/// Leases and records: all that a pod can leave on a node's disk.
pub(crate) fn leftovers(node: &Node) -> String {
    node.sh("mkdir -p /var/lib/cni; cd /var/lib/cni
             find . -type f ! -name '*lock' ! -name 'last_reserved_ip*' ! -name node-name ! -path './results/*'")
}

/// Fails unless the node's CNI folders are as they were before any install.
pub(crate) fn assert_handed_back(node: &Node) {
    assert_eq!(node.sh("ls -A /etc/cni/net.d"), "10-flannel.conflist");
    node.sh("diff <(ls -A /opt/cni/bin) <(ls -A /usr/lib/cni)");
}
