//! A pod's life under each runtime.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::node::Node;
use crate::runtime::{RUNTIMES, Runtime};
use crate::server::Server;

/// Keeps a file in `held` for each attachment, and first runs the file `on.VERB.IFNAME`.
const LEDGER: &str = r#"
    cat >/dev/null; cd "${0%/*}"; mkdir -p held
    fail() { echo "{\"code\": 999, \"msg\": \"$1\"}"; exit 1; }
    [ "$CNI_COMMAND" != ADD ] || touch "held/$CNI_CONTAINERID-$CNI_IFNAME"
    [ ! -e "on.$CNI_COMMAND.$CNI_IFNAME" ] || . "./on.$CNI_COMMAND.$CNI_IFNAME"
    [ "$CNI_COMMAND" != DEL ] || rm -f "held/$CNI_CONTAINERID-$CNI_IFNAME"
    echo '{}'"#;

/// A node whose pods get the cluster network and two others.
struct Rig {
    node: Node,
    config: String,
}

impl Rig {
    fn new() -> Self {
        let node = Node::new();
        node.plugin("ledger", LEDGER);
        let network = |name| json!({"cniVersion": "1.1.0", "name": name, "type": "ledger"});
        let server = Server::with_networks("a,a", json!({"a": network("a")}));
        let keys = json!({"cniVersion": "1.1.0", "delegates": [network("cluster")]});
        Self { config: node.config_for(&server, keys), node }
    }

    fn list(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.node.path(dir)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A minute passes, the faults go, and another pod comes and goes.
    fn later(&self, runtime: Runtime) {
        for hook in self.list(".").iter().filter(|name| name.starts_with("on.")) {
            fs::remove_file(self.node.path(hook)).unwrap();
        }
        for mark in self.list("state/.ended") {
            let mark = File::open(self.node.path("state/.ended").join(mark)).unwrap();
            mark.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
        }
        runtime.start(&self.node, "next", &self.config).stop(&self.config).unwrap();
    }

    #[track_caller]
    fn assert_nothing_left(&self, runtime: Runtime) {
        let left = ["held", "state/results", "state/.ended"].map(|dir| self.list(dir)).concat();
        assert!(
            left.is_empty() && !self.node.path("state/pod").exists(),
            "{}: {left:?}",
            runtime.name
        );
    }
}

#[test]
fn a_pod_whose_other_network_fails_check_starts_and_outlives_a_restart() {
    for runtime in RUNTIMES {
        let rig = Rig::new();
        rig.node.write("on.CHECK.net1", "fail 'CNI CHECK method is not implemented'");
        let sandbox = runtime.start(&rig.node, "pod", &rig.config);
        assert_eq!(sandbox.started, Ok(()), "{}", runtime.name);
        sandbox.restart_runtime().expect(runtime.name);
        assert_eq!(rig.list("held"), ["pod-eth0", "pod-net1", "pod-net2"]);
        sandbox.stop(&rig.config).expect(runtime.name);
        rig.assert_nothing_left(runtime);
    }
}

#[test]
fn the_configs_own_network_fails_check_and_with_strict_check_any_does() {
    for (ifname, is_strict) in [("eth0", false), ("net1", true)] {
        let rig = Rig::new();
        rig.node.write(&format!("on.CHECK.{ifname}"), "fail drifted");
        let config = rig.config.replacen('{', &format!(r#"{{"strictCheck": {is_strict},"#), 1);
        let runtime = crate::runtime::CRI_O;
        assert!(runtime.start(&rig.node, "pod", &config).started.unwrap_err().contains("drifted"));
        rig.assert_nothing_left(runtime);
    }
}

#[test]
fn a_del_that_keeps_failing_lets_the_pod_end_and_a_later_call_finishes_it() {
    for runtime in RUNTIMES {
        for error in ["the backend is down", "lease not found"] {
            let rig = Rig::new();
            let sandbox = runtime.start(&rig.node, "pod", &rig.config);
            rig.node.write("on.DEL.net2", format!("fail '{error}'"));
            sandbox.stop(&rig.config).expect(runtime.name);
            assert_eq!(rig.list("held"), ["pod-net2"], "{}", runtime.name);
            rig.later(runtime);
            rig.assert_nothing_left(runtime);
        }
    }
}

#[test]
fn a_failed_add_that_cannot_be_undone_at_once_is_undone_later() {
    for runtime in RUNTIMES {
        let rig = Rig::new();
        rig.node.write("on.ADD.net2", "fail 'no room'");
        rig.node.write("on.DEL.net1", "fail 'the backend is down'");
        let sandbox = runtime.start(&rig.node, "pod", &rig.config);
        assert!(sandbox.started.as_ref().is_err_and(|error| error.contains("no room")));
        sandbox.stop(&rig.config).expect(runtime.name);
        assert_eq!(rig.list("held"), ["pod-net1"], "{}", runtime.name);
        rig.later(runtime);
        rig.assert_nothing_left(runtime);
    }
}

#[test]
fn del_needs_neither_the_namespace_nor_the_config_that_add_had() {
    for runtime in RUNTIMES {
        let rig = Rig::new();
        let mut sandbox = runtime.start(&rig.node, "pod", &rig.config);
        sandbox.has_netns = false;
        sandbox.stop(&rig.node.config(json!({}))).expect(runtime.name);
        rig.assert_nothing_left(runtime);
    }
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "waits for most of a minute: make test-slow"]
    fn a_delegate_that_hangs_does_not_keep_cri_os_only_del_from_the_cluster_network() {
        let (rig, runtime) = (Rig::new(), crate::runtime::CRI_O);
        let sandbox = runtime.start(&rig.node, "pod", &rig.config);
        rig.node.write("on.DEL.net1", "sleep 200");
        rig.node.write("on.DEL.net2", "sleep 200");
        sandbox.stop(&rig.config).unwrap();
        assert_eq!(rig.list("held"), ["pod-net1", "pod-net2"]);
        rig.later(runtime);
        rig.assert_nothing_left(runtime);
    }
}
