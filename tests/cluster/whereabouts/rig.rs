//! Simulated nodes, each with a name, a flat file and a folder of records.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ferrule_lab::{Lab, binaries};
use ferrule_link::Netns;
use ferrule_whereabouts::{Agent, Whereabouts};
use serde_json::{Value, json};

pub(crate) const POOLS: &str = "-n kube-system ippools";
pub(crate) const RESERVATIONS: &str = "-n kube-system overlappingrangeipreservations";

pub(crate) struct Rig {
    pub lab: Lab,
    /// With the chart's rights.
    pub kubeconfig: PathBuf,
    nodes: usize,
}

/// One attachment. Its container's name is its pod's, up to a dot.
#[derive(Clone)]
pub(crate) struct Call {
    pub program: PathBuf,
    pub state: PathBuf,
    pub container: String,
    pub config: Value,
}

/// Runs `test` on the lab's network, with the nodes `sim0`, `sim1` and so on.
pub(crate) fn with_nodes(nodes: usize, test: impl FnOnce(&Rig) + Send) {
    let lab = Lab::api();
    let node = |at| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("sim{at}"), "labels": {"simulated": "yes"}}});
    lab.apply(&Vec::from_iter((0..nodes).map(node)));
    let rig = Rig { kubeconfig: lab.admit_whereabouts(), lab, nodes };
    for node in 0..nodes {
        fs::create_dir(rig.dir(node)).unwrap();
        fs::write(rig.dir(node).join("nodename"), format!("sim{node}")).unwrap();
        let flat = json!({"kubernetes": {"kubeconfig": rig.kubeconfig}});
        fs::write(rig.dir(node).join("flat"), flat.to_string()).unwrap();
    }
    Netns::open(rig.lab.network()).expect("these tests need root").run(|| test(&rig)).unwrap();
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.lab.control().run("kubectl delete nodes --selector simulated");
    }
}

impl Rig {
    pub(crate) fn dir(&self, node: usize) -> PathBuf {
        self.lab.share().join(format!("scratch/sim{node}"))
    }

    pub(crate) fn call(&self, node: usize, container: &str, ipam: &Value) -> Call {
        let mut config =
            json!({"cniVersion": "1.1.0", "name": "net", "type": "macvlan", "ipam": ipam});
        config["ipam"]["type"] = "whereabouts".into();
        config["ipam"]["configuration_path"] = json!(self.dir(node).join("flat"));
        Call {
            program: binaries().join("whereabouts"),
            state: self.dir(node).join("state"),
            container: container.into(),
            config,
        }
    }

    /// What the node's agent does every few seconds.
    pub(crate) fn tend(&self, node: usize) -> bool {
        let mut plugin = Whereabouts::default();
        plugin.state_dir = self.dir(node).join("state");
        block_on(plugin.finish_releases(&self.kubeconfig)).is_ok()
    }

    /// What the node's agent does at its start.
    pub(crate) fn start_agent(&self, node: usize, containers: &[&str]) {
        let (state, containers) =
            (self.dir(node).join("state"), containers.iter().map(ToString::to_string).collect());
        block_on(Agent::new(&self.kubeconfig).start(&state, &format!("sim{node}"), &containers))
            .unwrap();
    }

    /// What one agent does every minute.
    pub(crate) fn sweep(&self) -> bool {
        block_on(Agent::new(&self.kubeconfig).sweep(Duration::ZERO))
            .is_ok_and(|ranges| ranges.is_some())
    }

    pub(crate) fn records(&self, node: usize) -> Vec<PathBuf> {
        let files = fs::read_dir(self.dir(node).join("state")).into_iter().flatten().flatten();
        files
            .filter(|it| !it.file_name().to_string_lossy().starts_with('.'))
            .map(|it| it.path())
            .collect()
    }

    /// Makes the node's records those of an earlier boot, or of an earlier time.
    pub(crate) fn backdate(&self, node: usize, key: &str, value: &Value) {
        for path in self.records(node) {
            let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            record[key] = value.clone();
            fs::write(path, record.to_string()).unwrap();
        }
    }

    pub(crate) fn list(&self, kind: &str) -> Vec<Value> {
        self.lab.get(kind)["items"].as_array().unwrap().clone()
    }

    /// The container of each entry of each pool.
    pub(crate) fn owners(&self) -> Vec<String> {
        let pools = self.list(POOLS);
        let entries =
            pools.iter().flat_map(|pool| pool["spec"]["allocations"].as_object().unwrap().values());
        let mut owners: Vec<String> =
            entries.map(|entry| entry["id"].as_str().unwrap().into()).collect();
        owners.sort();
        owners
    }

    #[track_caller]
    pub(crate) fn assert_empty(&self) {
        assert_eq!((self.owners(), self.list(RESERVATIONS)), (vec![], vec![]));
        assert_eq!((0..self.nodes).flat_map(|node| self.records(node)).next(), None);
    }

    /// A copy of the kubeconfig that names another server.
    pub(crate) fn kubeconfig_for(&self, server: &str, file: &Path) {
        let text = fs::read_to_string(&self.kubeconfig).unwrap();
        fs::write(file, text.replace("\"https://192.0.2.1\"", &format!("\"https://{server}\"")))
            .unwrap();
    }
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

impl Call {
    pub(crate) fn start(&self, verb: &str) -> Child {
        let pod = self.container.split('.').next().unwrap();
        let mut child = Command::new(&self.program)
            .env_clear()
            .envs([
                ("CNI_COMMAND", verb),
                ("CNI_CONTAINERID", &self.container),
                ("CNI_IFNAME", "net1"),
            ])
            .envs([
                ("CNI_NETNS", "/run/netns/none"),
                ("CNI_PATH", "/none"),
                ("CNI_NETNS_OVERRIDE", "1"),
            ])
            .env(
                "CNI_ARGS",
                format!("IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME={pod}"),
            )
            .env("FERRULE_WHEREABOUTS_STATE_DIR", &self.state)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(self.config.to_string().as_bytes()).unwrap();
        child
    }

    /// The addresses, or the code and the message.
    pub(crate) fn run(&self, verb: &str) -> Result<Vec<String>, String> {
        outcome(self.start(verb))
    }

    #[track_caller]
    pub(crate) fn add(&self) -> String {
        self.run("ADD").unwrap().join(" ")
    }

    #[track_caller]
    pub(crate) fn del(&self) {
        self.run("DEL").unwrap();
    }

    #[track_caller]
    pub(crate) fn fails(&self, verb: &str, expected: &str) {
        let error = self.run(verb).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

pub(crate) fn outcome(child: Child) -> Result<Vec<String>, String> {
    let output = child.wait_with_output().unwrap();
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if !output.status.success() {
        return Err(format!("{}: {}", reply["code"], reply["msg"].as_str().unwrap_or("killed")));
    }
    Ok(reply["ips"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|ip| ip["address"].as_str().unwrap().into())
        .collect())
}

/// Runs the verb for all at once.
pub(crate) fn race(calls: &[Call], verb: &str) -> Vec<Result<Vec<String>, String>> {
    let running: Vec<_> = calls.iter().map(|call| call.start(verb)).collect();
    running.into_iter().map(outcome).collect()
}

/// How many addresses were given out, none of them twice.
#[track_caller]
pub(crate) fn count_distinct(outcomes: &[Result<Vec<String>, String>]) -> usize {
    let addresses = || outcomes.iter().flatten().flatten().map(|address| address.split('/').next());
    assert_eq!(BTreeSet::from_iter(addresses()).len(), addresses().count(), "{outcomes:?}");
    addresses().count()
}
