//! The config and the credential, while their sources change.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::node::{
    KUBECONFIG, Node, OURS, PRIMARY, SERVING, eventually, flannel, install, settle, thin,
};

#[test]
fn it_waits_for_the_primary_follows_it_and_stays_across_restarts() {
    let node = Node::new();
    let installer = node.start(&thin("--namespace-isolation=false --cni-version="));
    installer.says("waiting for the primary");
    assert_eq!(node.list("conf"), ["multus.d"]);

    node.write(PRIMARY, flannel("0.3.1"));
    installer.says(SERVING);
    let expected = json!({
        "cniVersion": "0.3.1",
        "name": "multus-cni-network",
        "type": "multus",
        "capabilities": {"portMappings": true},
        "kubeconfig": "/etc/cni/net.d/multus.d/multus.kubeconfig",
        "delegates": [flannel("0.3.1")],
    });
    assert_eq!(node.json(OURS), expected);
    let written = fs::metadata(node.path(OURS)).unwrap();
    assert_eq!(written.mode() & 0o777, 0o600);

    installer.stop();
    let installer = node.start(&thin(""));
    installer.says(SERVING);
    fs::remove_file(node.path(PRIMARY)).unwrap();
    installer.says("waiting for the primary");
    assert_eq!(fs::metadata(node.path(OURS)).unwrap().ino(), written.ino());

    node.write(PRIMARY, flannel("1.0.0"));
    installer.says("serving pods through conf/00-multus.conflist");
    let list = node.json("conf/00-multus.conflist");
    assert_eq!(list["plugins"][0]["delegates"], json!([flannel("1.0.0")]));
    assert_eq!(node.list("conf"), ["00-multus.conflist", "10-flannel.conflist", "multus.d"]);
}

#[test]
fn no_multus_config_is_wrapped_and_a_nested_one_is_repaired() {
    let node = Node::new();
    let multus = json!({"name": "m", "type": "multus", "delegates": [flannel("0.3.1")]});
    node.write(OURS, json!({"name": "m", "type": "multus", "delegates": [multus]}));
    node.write("conf/01-mine.conf", &multus);
    node.write(
        "conf/02-thick.conflist",
        json!({"name": "m", "plugins": [{"TYPE": "multus-shim"}]}),
    );
    node.write(PRIMARY, flannel("0.3.1"));
    let installer = node.start(&thin(""));
    installer.says(SERVING);
    assert_eq!(node.json(OURS)["delegates"], json!([flannel("0.3.1")]));
    assert_eq!(node.json("conf/01-mine.conf"), multus);
}

#[test]
fn a_torn_primary_is_waited_out_and_a_broken_one_is_an_error() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.write("conf/87-podman.conf", json!({"name": "podman", "type": "bridge"}));
    let mut installer = node.start(&thin(""));
    installer.says(SERVING);
    node.write(PRIMARY, "");
    installer.says("keeping the present config");
    node.write(PRIMARY, flannel("0.4.0"));
    eventually("the new primary", || node.json(OURS)["cniVersion"] == "0.4.0");

    node.write(PRIMARY, r#"{"name": "#);
    assert!(!installer.wait().success());
    installer.says("ferrule: conf/10-flannel.conflist is no CNI config");
    assert_eq!(node.json(OURS)["delegates"], json!([flannel("0.4.0")]));
}

#[test]
fn the_token_and_ca_are_followed_whatever_the_flags() {
    for flags in ["", "--skip-config-watch", "--multus-conf-file=private/00-mine.conf"] {
        let node = Node::new();
        node.write(PRIMARY, flannel("0.3.1"));
        node.write("private/00-mine.conf", json!({"type": "multus", "clusterNetwork": "cbr0"}));
        let installer = node.start(&thin(flags));
        installer.says(SERVING);
        assert!(node.read(KUBECONFIG).contains(r#"server: "https://[::1]:6443""#));
        assert!(node.read(KUBECONFIG).ends_with("token: \"first-token\"\n"));
        assert_eq!(fs::metadata(node.path(KUBECONFIG)).unwrap().mode() & 0o777, 0o600);

        node.write("account/token", "a \"second\"\ntoken");
        eventually("the token", || node.read(KUBECONFIG).contains(r#""a \"second\"\ntoken""#));
        node.write("account/ca.crt", "CA2");
        eventually("the CA", || node.read(KUBECONFIG).contains("authority-data: Q0Ey\n"));
    }
}

#[test]
fn it_names_ciliums_setting_and_does_not_fight() {
    let node = Node::new();
    node.write(
        "conf/05-cilium.conflist",
        json!({"name": "cilium", "plugins": [{"type": "cilium-cni"}]}),
    );
    let installer = node.start(&thin(""));
    installer.says(SERVING);
    let displace = || fs::rename(node.path(OURS), node.path("conf/00-multus.conf.cilium_bak"));
    displace().unwrap();
    installer.says("cni.exclusive=false");
    // A pass that was under way may have written once more, and Cilium moves that file too.
    let _ = displace();
    settle(&node);
    assert_eq!(node.list("conf"), ["00-multus.conf.cilium_bak", "05-cilium.conflist", "multus.d"]);

    installer.stop();
    node.start(&thin("")).says(SERVING);
    assert_eq!(node.list("conf"), ["00-multus.conf", "05-cilium.conflist", "multus.d"]);
}

#[test]
fn upstreams_flags_reach_the_config() {
    let node = Node::new();
    node.write("conf/05-other.conf", json!({"name": "other", "type": "bridge"}));
    node.write(PRIMARY, flannel("0.3.1"));
    let flags = "--multus-master-cni-file-name 10-flannel.conflist --cni-version=0.4.0
        --force-cni-version --override-network-name=true --namespace-isolation
        --global-namespaces=a,b --multus-log-to-stderr=false --multus-log-level=DEBUG
        --multus-log-file=/log --additional-bin-dir=/more --readiness-indicator-file=/ready
        --multus-kubeconfig-file-host=/k --multus-cni-conf-dir=/unused --restart-crio=false
        --skip-multus-binary-copy --skip-tls-verify --cleanup-config-on-exit --skip-config-watch";
    let installer = node.start(&thin(flags));
    installer.says(SERVING);
    node.write(PRIMARY, json!({"name": "unseen", "type": "ptp"}));
    settle(&node);
    let expected = json!({
        "cniVersion": "0.4.0", "name": "cbr0", "type": "multus",
        "capabilities": {"portMappings": true},
        "namespaceIsolation": true, "globalNamespaces": "a,b",
        "logToStderr": false, "logLevel": "debug", "logFile": "/log",
        "binDir": "/more", "readinessindicatorfile": "/ready", "kubeconfig": "/k",
        "delegates": [flannel("0.4.0")],
    });
    assert_eq!(node.json(OURS), expected);
    assert!(node.read(KUBECONFIG).contains("insecure-skip-tls-verify: true"));
    assert!(node.list("bin").is_empty());
    installer.stop();
    assert!(!node.path(OURS).exists());
}

#[test]
fn a_renamed_primary_is_found_again_after_a_restart() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.write("conf/87-podman.conf", json!({"name": "podman", "type": "bridge"}));
    for _ in 0..2 {
        node.start(&thin("--rename-conf-file")).says(SERVING);
        assert_eq!(node.json(OURS)["delegates"], json!([flannel("0.3.1")]));
        let files = ["00-multus.conf", "10-flannel.conflist.old", "87-podman.conf", "multus.d"];
        assert_eq!(node.list("conf"), files);
    }
}

#[test]
fn readiness_means_that_pods_go_through_multus() {
    let node = Node::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let status = |path: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply[9..12].to_owned()
    };
    let installer = node.start(&install(&format!(
        r#"--listen={address} --primary-conf-dir=private --node-name=n1 --multus-config={{"logLevel":"debug"}}"#
    )));
    installer.says("waiting for the primary CNI's config in private");
    assert_eq!([status("/healthz"), status("/readyz")], ["200", "503"]);
    assert_eq!(node.list("bin"), ["multus", "sriov"]);
    assert_eq!(node.read("sriov/node-name"), "n1");

    node.write("private/10-flannel.conflist", flannel("0.3.1"));
    installer.says(SERVING);
    assert_eq!(status("/readyz"), "200");
    assert_eq!(node.json(OURS)["logLevel"], "debug");

    node.write("conf/00-early.conf", json!({"name": "early", "type": "bridge"}));
    installer.says("00-early.conf sorts before our config");
    assert_eq!([status("/healthz"), status("/readyz")], ["200", "503"]);
}

#[test]
fn a_second_installer_waits_for_the_first() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    let first = node.start(&thin("--multus-log-level=debug"));
    first.says(SERVING);
    let second = node.start(&thin("--multus-log-level=error"));
    second.says("waiting for another installer");
    assert_eq!(node.json(OURS)["logLevel"], "debug");
    first.stop();
    second.says(SERVING);
    assert_eq!(node.json(OURS)["logLevel"], "error");
}

#[test]
fn a_value_that_would_fail_every_call_is_not_installed() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.fails(&install(r#"--multus-config={"apiTimeout":0}"#), "apiTimeout");
    assert!(!node.path(OURS).exists());
}
