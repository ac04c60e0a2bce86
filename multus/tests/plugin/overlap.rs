//! VFs wait for their links together, and everything else keeps its order.

use serde_json::{Value, json};

use crate::node::Node;

/// An ADD waits, as `sriov` does, until the one on the interface in the file `last` has got as far.
const SRIOV: &str = r#"cd "${0%/*}"; cat >/dev/null; echo "$CNI_COMMAND $CNI_IFNAME" >>calls
    [ "$CNI_COMMAND" = ADD ] || exit 0
    [ -z "$FERRULE_CNI_OVERLAP" ] || printf '\t\n'
    touch "$CNI_IFNAME.waits"
    [ -z "$FERRULE_CNI_OVERLAP" ] || until [ -e "$(cat last).waits" ]; do sleep 0.01; done
    [ ! -e "$CNI_IFNAME.fails" ] || { echo '{"code":11,"msg":"duplicate"}'; exit 1; }
    touch "$CNI_IFNAME.ended"; echo "{\"interfaces\":[{\"name\":\"$CNI_IFNAME\"}]}""#;

fn setup(last: &str, networks: &[&[&str]]) -> (Node, String) {
    let node = Node::new();
    node.plugin("sriov", SRIOV);
    node.noting("other", r#"cd "${0%/*}"; [ "$CNI_COMMAND" = DEL ] || echo *.ended >>calls"#);
    node.write("last", last);
    let network = |(index, types): (usize, &&[&str])| {
        let plugins: Value = types.iter().map(|kind| json!({"type": kind})).collect();
        json!({"cniVersion": "1.0.0", "name": format!("n{index}"), "plugins": plugins})
    };
    let delegates: Value = networks.iter().enumerate().map(network).collect();
    let config = node.config(json!({"delegates": delegates}));
    (node, config)
}

#[test]
fn vfs_start_in_order_and_any_other_plugin_waits_for_them_all() {
    let (node, config) = setup("net2", &[&["sriov"], &["sriov"], &["sriov"], &["other"]]);
    let result: Value = node.call("ADD", "", &config).unwrap().parse().unwrap();
    assert_eq!(result["interfaces"][0]["name"], "eth0");
    assert_eq!(
        node.calls(),
        "ADD eth0, ADD net1, ADD net2, ADD other, eth0.ended net1.ended net2.ended"
    );
    node.call("DEL", "", &config).unwrap();
    assert_eq!(node.calls(), "DEL other, DEL net2, DEL net1, DEL eth0");
}

#[test]
fn a_chained_plugin_runs_in_its_place() {
    let (node, config) = setup("none", &[&["sriov", "other"], &["sriov"], &["sriov", "other"]]);
    node.call("ADD", "", &config).unwrap();
    let expected = "ADD eth0, ADD other, eth0.ended, ADD net1, ADD net2, ADD other, eth0.ended net1.ended net2.ended";
    assert_eq!(node.calls(), expected);
}

#[test]
fn a_failure_during_the_wait_undoes_all_that_started_last_first() {
    let (node, config) = setup("net2", &[&["sriov"], &["sriov"], &["sriov"], &["other"]]);
    node.write("net1.fails", "");
    let error = node.call("ADD", "", &config).unwrap_err();
    assert!(error.contains("(net1)") && error.contains("duplicate"), "{error}");
    assert_eq!(node.calls(), "ADD eth0, ADD net1, ADD net2, DEL net2, DEL net1, DEL eth0");
    assert!(!node.path("state/pod").exists());
}
