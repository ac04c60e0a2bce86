//! A container runtime's calls, with its limits and its missing retries. Each row follows the
//! runtime's source: containerd's `sandbox_run.go` and `sandbox_stop.go` with go-cni, and CRI-O's
//! `sandbox_network.go` with ocicni.

use std::time::Duration;

use serde_json::{Value, json};

use crate::node::{Node, POD};

/// What the kubelet allows for starting a sandbox, and for stopping one.
const START: Duration = Duration::from_secs(240);
const STOP: Duration = Duration::from_secs(120);
const MINUTE: Duration = Duration::from_secs(60);
const GC: Duration = Duration::from_secs(30);
/// Stands for "for ever".
const RETRIES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Containerd,
    CriO,
}

/// The DEL that comes when a sandbox is stopped whose ADD had failed.
#[derive(Clone, Copy)]
enum LaterDel {
    MustSucceed,
    None,
    ErrorIgnored,
}

#[derive(Clone, Copy)]
pub(crate) struct Runtime {
    pub(crate) name: &'static str,
    family: Family,
    later_del: LaterDel,
    retries_del: bool,
    sends_status: bool,
}

const CONTAINERD: Runtime = Runtime {
    name: "containerd 1.7.22",
    family: Family::Containerd,
    later_del: LaterDel::MustSucceed,
    retries_del: true,
    sends_status: false,
};
const OLD_CRI_O: Runtime =
    Runtime { name: "CRI-O 1.31", family: Family::CriO, later_del: LaterDel::None, ..CONTAINERD };
pub(crate) const CRI_O: Runtime =
    Runtime { name: "CRI-O 1.33.4", retries_del: false, sends_status: true, ..OLD_CRI_O };

pub(crate) const RUNTIMES: [Runtime; 6] = [
    CONTAINERD,
    Runtime { name: "containerd 1.7.30", later_del: LaterDel::None, ..CONTAINERD },
    Runtime { name: "containerd 2.1", later_del: LaterDel::None, sends_status: true, ..CONTAINERD },
    Runtime {
        name: "containerd 2.2.2",
        later_del: LaterDel::ErrorIgnored,
        sends_status: true,
        ..CONTAINERD
    },
    OLD_CRI_O,
    CRI_O,
];

pub(crate) struct Sandbox<'a> {
    runtime: Runtime,
    node: &'a Node,
    id: &'a str,
    /// The config that ADD had.
    cached: String,
    pub(crate) started: Result<(), String>,
    pub(crate) has_netns: bool,
}

impl Runtime {
    pub(crate) fn start<'a>(self, node: &'a Node, id: &'a str, config: &str) -> Sandbox<'a> {
        let cached = config.to_owned();
        let mut sandbox =
            Sandbox { runtime: self, node, id, cached, started: Ok(()), has_netns: true };
        if self.sends_status {
            sandbox.call("STATUS", config, START).expect("the network is ready");
        }
        sandbox.started = match self.family {
            Family::Containerd => sandbox.call("ADD", config, START),
            Family::CriO => {
                sandbox.call("ADD", config, START + 5 * MINUTE).and_then(|()| sandbox.check())
            }
        };
        if sandbox.started.is_err() {
            let _ = sandbox.call("DEL", config, MINUTE);
        }
        sandbox
    }
}

impl Sandbox<'_> {
    /// The runtime starts anew, with this as its only sandbox. After an error the kubelet replaces the pod.
    pub(crate) fn restart_runtime(&self) -> Result<(), String> {
        if self.runtime.family == Family::CriO && self.runtime.sends_status {
            let mut config: Value = self.cached.parse().unwrap();
            config["cni.dev/valid-attachments"] =
                json!([{"containerID": self.id, "ifname": "eth0"}]);
            self.call("GC", &config.to_string(), GC)?;
        }
        self.check()
    }

    /// With the config that is on the node by now. After an error the pod is Terminating for ever.
    pub(crate) fn stop(self, present: &str) -> Result<(), String> {
        let del = || match self.runtime.family {
            Family::CriO => self.call("DEL", &self.cached, MINUTE),
            Family::Containerd => self.call("DEL", present, STOP).or_else(|error| {
                let is_gone = !self.has_netns && error.contains("no such file or directory");
                if is_gone || error.contains("not found") { Ok(()) } else { Err(error) }
            }),
        };
        match (self.started.is_ok(), self.runtime.later_del, self.runtime.retries_del) {
            (false, LaterDel::None, _) => Ok(()),
            (false, LaterDel::ErrorIgnored, _) | (true, _, false) => del().or(Ok(())),
            _ => (0..RETRIES).fold(del(), |last, _| last.or_else(|_| del())),
        }
    }

    fn check(&self) -> Result<(), String> {
        match self.runtime.family {
            Family::CriO => self.call("CHECK", &self.cached, MINUTE),
            Family::Containerd => Ok(()),
        }
    }

    fn call(&self, verb: &str, config: &str, limit: Duration) -> Result<(), String> {
        let netns = match (self.has_netns, self.runtime.family) {
            (true, _) => self.node.path("netns"),
            (false, Family::CriO) => self.node.path("gone"),
            (false, Family::Containerd) => "".into(),
        };
        let netns = netns.to_str().unwrap();
        self.node.write("stdin", config);
        let env = [("CNI_CONTAINERID", self.id), ("CNI_NETNS", netns), ("CNI_ARGS", POD)];
        self.node.start(verb, &env, limit).wait().map(drop)
    }
}
