//! The programs of thick multus's image.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::node::*;

const DAEMON: &str = "multus-daemon -config daemon.json --service-account-dir=account";

fn configure(node: &Node, keys: Value) {
    let mut config = json!({
        "cniVersion": "0.3.1", "logLevel": "verbose", "multusConfigFile": "auto", "cniDir": node.path("multus"),
        "cniConfigDir": node.path("conf"), "multusAutoconfigDir": node.path("conf"), "socketDir": node.path("socket"),
    });
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    node.write("daemon.json", config);
}

/// The status line and the body.
fn ask(node: &Node, line: &str, body: &str) -> String {
    let (mut stream, mut reply) =
        (UnixStream::connect(node.path("socket/multus.sock")).unwrap(), String::new());
    write!(
        stream,
        "{line} HTTP/1.1\r\nHost: dummy\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    stream.read_to_string(&mut reply).unwrap();
    format!("{} {}", &reply[9..12], reply.split_once("\r\n\r\n").unwrap().1)
}

#[test]
fn the_shim_is_installed_by_either_kind_of_init_container() {
    let node = Node::new();
    node.succeeds("install_multus -d bin -t thick --multus-bin-file=image/multus");
    node.succeeds("cp -f image/sriov bin/renamed");
    node.succeeds("cp image/sriov bin");
    assert_eq!(node.list("bin"), ["multus-shim", "renamed", "sriov"]);
    assert_eq!(node.read("bin/multus-shim"), node.read("image/multus"));
    assert!(node.succeeds("multus-daemon -version").contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_daemon_writes_a_config_that_needs_no_daemon_and_leaves_it() {
    let node = Node::new();
    configure(&node, json!({"readinessindicatorfile": "/host/run/ready", "connectionLimit": 5}));
    let daemon = node.start(DAEMON);
    daemon.says("waiting for the primary");
    assert_eq!(
        [ask(&node, "POST /healthz", "null"), ask(&node, "GET /readyz", "")],
        ["200 ", "500 "]
    );
    node.write(PRIMARY, flannel("0.3.1"));
    daemon.says(SERVING);
    for (line, body, expected) in [
        ("GET /readyz", "", "200 "),
        ("GET /cni", "", "405 "),
        ("POST /other", "", "404 "),
        ("POST /cni", "{", r#"400 {"code":6,"msg":"request: "#),
        ("POST /cni", r#"{"env": {}, "config": "?"}"#, r#"400 {"code":6,"msg":"config: "#),
        ("POST /cni", r#"{"env": {}, "config": "e30="}"#, r#"400 {"code":4,"#),
    ] {
        let reply = ask(&node, line, body);
        assert!(reply.starts_with(expected), "{line} {body}: {reply}");
    }
    let mode = |path| node.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["socket", "socket/multus.sock", "socket/api.sock"].map(mode),
        [0o700, 0o600, 0o600]
    );
    daemon.stop();
    let expected = json!({
        "cniVersion": "0.3.1", "name": "multus-cni-network", "type": "multus-shim", "logLevel": "verbose",
        "capabilities": {"portMappings": true}, "clusterNetwork": node.path(PRIMARY), "cniDir": node.path("multus"),
        "readinessindicatorfile": "/run/ready", "kubeconfig": node.path(KUBECONFIG),
        "agentSocket": node.path("socket/api.sock"),
    });
    assert_eq!(node.json(OURS), expected);
}

#[test]
fn a_fixed_config_gets_the_daemons_keys_and_the_nodes_paths() {
    let node = Node::new();
    let shim =
        json!({"type": "multus-shim", "clusterNetwork": "/host/etc/a.conf", "logLevel": "debug"});
    node.write(
        "private/05-own.conflist",
        json!({"cniVersion": "1.0.0", "name": "m", "plugins": [shim]}),
    );
    configure(&node, json!({"multusConfigFile": "private/05-own.conflist"}));
    node.start(DAEMON).says(SERVING);
    let copy = &node.json("conf/05-own.conflist")["plugins"][0];
    let expected = [json!("/etc/a.conf"), json!("verbose"), json!(node.path(KUBECONFIG))];
    assert_eq!(["clusterNetwork", "logLevel", "kubeconfig"].map(|key| copy[key].clone()), expected);
}

#[test]
fn a_config_that_cannot_work_is_refused_by_name() {
    let node = Node::new();
    node.fails(DAEMON, "daemon.json does not exist");
    for (keys, message) in [
        (json!({"perNodeCertificate": {"enabled": true}}), "perNodeCertificate is not supported"),
        (json!({"namespaceIsolation": "maybe"}), "namespaceIsolation"),
        (json!({"chrootDir": "/nowhere"}), "chrootDir /nowhere is not a folder"),
        (json!({"multusConfigFile": "nothing"}), "nothing does not exist"),
        (json!({"hotPlug": true}), "MULTUS_NODE_NAME"),
    ] {
        configure(&node, keys);
        node.fails(DAEMON, message);
    }
    assert!(node.list("conf").is_empty());
}
