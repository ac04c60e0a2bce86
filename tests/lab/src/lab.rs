//! A test's turn in the lab: exclusive, and clean at its start.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result};

use crate::host::{Host, quote};
use crate::node::Node;
use crate::step::{self, awaiting};
use crate::supervisor::{self, Lifetime};
use crate::{failure, layout};

const PROGRAMS: [&str; 5] = ["ferrule", "hwtests", "multus", "sriov", "sriovdp"];
const GATED: &str = "kube-apiserver kube-scheduler kube-controller-manager";

/// The lab, held by one test. Machines boot when first needed and stay up for later tests.
pub struct Lab {
    control: Host,
    nodes: Vec<Node>,
    _turn: File,
}

impl Lab {
    /// One node and no cluster.
    pub fn vm() -> Self {
        // The second node, so that one-node clusters keep their kubelet running on the first.
        let [_, node] = Node::all();
        let mut lab = Self::take_turn();
        if node.has_joined() {
            lab.remove_from_cluster(&node);
        }
        lab.nodes.push(node);
        lab.node().power_on();
        lab.node().lend();
        lab
    }

    /// The control plane and no node of its own, for programs that run natively on the control host.
    pub fn api() -> Self {
        let lab = Self::take_turn();
        lab.start_control_plane();
        lab
    }

    /// The control plane and one or two ready nodes, with flannel as their only network.
    pub fn cluster(size: usize) -> Self {
        Self::take_turn().with_nodes(size)
    }

    /// The same, but the nodes' ports have no VFs, also after a reboot.
    pub fn bare_cluster(size: usize) -> Self {
        let lab = Self::take_turn();
        fs::write(layout::share().join("scratch/no-vfs"), "")
            .expect("the lab's folder is writable");
        let lab = lab.with_nodes(size);
        // A node may have been up already.
        lab.on_each_node(|node| {
            drop(
                node.sh(
                    "for count in /sys/class/net/pf?/device/sriov_numvfs; do echo 0 >$count; done",
                ),
            )
        });
        lab
    }

    fn with_nodes(self, size: usize) -> Self {
        let mut lab = self;
        let all = Node::all();
        let (members, others) = all.split_at(size);
        lab.nodes = members.to_vec();
        let start_nodes = || {
            lab.on_each_node(|node| {
                node.power_on();
                node.lend();
                node.join();
            });
        };
        step::beside(start_nodes, || {
            lab.start_control_plane();
            others.iter().for_each(|node| lab.remove_from_cluster(node));
        });
        for node in members {
            let is_ready = format!(
                r#"kubectl get node {} -o json | jq -e '(.spec.taints | length) == 0
                   and any(.status.conditions[]; .type == "Ready" and .status == "True")'"#,
                node.name()
            );
            awaiting(&format!("{} to be ready", node.name()), || lab.control.until(&is_ready));
        }
        lab
    }

    /// The machine that runs the lab, seen from inside the lab's namespaces, with a `/run` of its own.
    /// It has `kubectl`, `helm` and an administrator's `KUBECONFIG`.
    pub fn control(&self) -> &Host {
        &self.control
    }

    /// This test's first or only node.
    pub fn node(&self) -> &Node {
        self.nodes.first().expect("this test asked for no node")
    }

    /// This test's nodes.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Runs `work` for all nodes at once.
    pub fn on_each_node(&self, work: impl Fn(&Node) + Sync) {
        step::for_each(&self.nodes, work);
    }

    /// The folder that nodes see as `/lab`. Its `scratch` is emptied for each test.
    pub fn share(&self) -> PathBuf {
        layout::share()
    }

    /// The control host's network namespace, for a test that runs programs there by itself.
    pub fn network(&self) -> PathBuf {
        format!("/proc/{}/ns/net", supervisor::running().expect("the lab is up").as_raw_nonzero())
            .into()
    }

    /// Kills the API server, and returns when a new one answers.
    pub fn restart_api_server(&self) {
        self.kill("kube-apiserver");
        self.start_control_plane();
    }

    /// Restarts the control plane and this test's kubelets with a feature gate on, for this test alone.
    pub fn enable_gate(&self, name: &str) {
        fs::write(gate_mark(), name).expect("the lab's folder is writable");
        self.kill(GATED);
        self.start_control_plane();
        self.on_each_node(|node| {
            node.discard_after_test();
            node.sh(&format!(
                "sed -i 's/^ExecStart=.*/& --feature-gates={name}=true/' /etc/systemd/system/kubelet.service
                 systemctl daemon-reload; systemctl restart kubelet"
            ));
        });
    }

    fn kill(&self, programs: &str) {
        self.control.sh(&format!(
            "for name in {programs}; do pid=$(</run/lab/$name.pid); kill -KILL $pid; while kill -0 $pid; do sleep 0.05; done; done"
        ));
    }

    /// Gives the cluster the chart's CRDs and rights for whereabouts, and returns a kubeconfig that has those rights.
    pub fn admit_whereabouts(&self) -> PathBuf {
        let (chart, file) = (
            layout::checkout().join("deploy/chart"),
            layout::share().join("scratch/whereabouts.kubeconfig"),
        );
        let [chart, copy] = [&chart, &file].map(|path| quote(&path.to_string_lossy()));
        self.control.sh(&format!(
            "helm template ferrule {chart} -n kube-system --kube-version 1.34.0 --set whereabouts.enabled=true \
                 -s templates/whereabouts.yaml -s templates/whereabouts-queue.yaml -s templates/rbac.yaml |
                 kubectl apply --validate=false -f -
             sed \"s/token: \\\".*\\\"/token: $(kubectl -n kube-system create token ferrule --duration 2h)/\" $KUBECONFIG >{copy}"
        ));
        self.control.until(&format!("kubectl --kubeconfig {copy} -n kube-system get ippools,nodeslicepools,overlappingrangeipreservations"));
        file
    }

    /// Copies a file to the shared folder, and gives its path on a node.
    pub fn send(&self, file: &Path) -> String {
        let name = file.file_name().expect("a file has a name");
        if let Err(error) = fs::copy(file, layout::share().join("scratch").join(name)) {
            panic!("cannot share {}: {error}", file.display());
        }
        format!("/lab/scratch/{}", name.display())
    }

    fn take_turn() -> Self {
        let turn = prepare().unwrap_or_else(|error| panic!("{error:#}"));
        let lab = Self { control: Host::control(), nodes: Vec::new(), _turn: turn };
        lab.clean();
        lab
    }

    fn clean(&self) {
        let control = self.control.for_upkeep();
        control.sh(r#"cd "$LAB_RUN/share"; bash guest/end-work.sh; ip -all netns delete
                      find scratch -mindepth 1 -delete; rm -rf /run/k8s.cni.cncf.io /run/work
                      mkdir /run/work"#);
        if fs::remove_file(gate_mark()).is_ok() {
            self.kill(GATED);
        }
        if cluster_mark().exists() {
            self.start_control_plane();
            control.sh(r#"bash "$LAB_SCRIPTS/clear.sh""#);
            fs::remove_file(cluster_mark()).expect("the mark was just seen");
        }
        step::for_each(&Node::all(), Node::clean);
    }

    fn start_control_plane(&self) {
        fs::write(cluster_mark(), "").expect("the lab's folder is writable");
        let control = self.control.for_upkeep();
        awaiting("the control plane", || control.sh(r#"bash "$LAB_SCRIPTS/plane.sh""#));
    }

    fn remove_from_cluster(&self, node: &Node) {
        node.leave();
        self.control.sh(&format!("kubectl delete node {} --ignore-not-found", node.name()));
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            failure::explain(&self.nodes);
        }
    }
}

/// Present while the cluster may hold a test's objects.
fn cluster_mark() -> PathBuf {
    layout::run().join("cluster.used")
}

/// Names a feature gate that the control plane has on.
fn gate_mark() -> PathBuf {
    layout::run().join("gate")
}

/// Waits until no one else holds the lab; the turn lasts while the file is open.
pub(crate) fn wait_for_turn() -> Result<File> {
    fs::create_dir_all(layout::cache())?;
    let turn = File::create(layout::cache().join("turn.lock"))?;
    turn.lock()?;
    Ok(turn)
}

fn prepare() -> Result<File> {
    let turn = wait_for_turn()?;
    supervisor::start(Lifetime::ThisProcess)?;
    share_binaries()?;
    Ok(turn)
}

/// Brings the shared folder up to date with the programs under test and the nodes' scripts.
pub(crate) fn share_binaries() -> Result<()> {
    for script in fs::read_dir(layout::sources().join("guest"))? {
        mirror(&script?.path(), "guest")?;
    }
    // `make demo` builds only what it runs.
    let programs = PROGRAMS.iter().map(|name| layout::binaries().join(name));
    programs.filter(|program| program.exists()).try_for_each(|program| mirror(&program, "bin"))
}

fn mirror(file: &Path, folder: &str) -> Result<()> {
    let folder = layout::share().join(folder);
    fs::create_dir_all(&folder)?;
    let copy = folder.join(file.file_name().context("a file has a name")?);
    // An untouched copy keeps its time, by which the nodes know to skip it.
    if fs::read(&copy).ok() != Some(fs::read(file)?) {
        fs::copy(file, &copy).with_context(|| format!("cannot share {}", file.display()))?;
    }
    Ok(())
}
