//! A test's turn in the lab: exclusive, and clean at its start.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, thread};

use anyhow::{Context, Result};

use crate::host::Host;
use crate::node::Node;
use crate::supervisor::{self, Lifetime};
use crate::{layout, quote};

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
        node.power_on();
        node.lend();
        lab.nodes.push(node);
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
        let mut lab = Self::take_turn();
        let all = Node::all();
        let (members, others) = all.split_at(size);
        thread::scope(|scope| {
            for node in members {
                scope.spawn(|| node.power_on());
            }
            lab.start_control_plane();
        });
        others.iter().for_each(|node| lab.remove_from_cluster(node));
        lab.nodes = members.to_vec();
        lab.on_each_node(|node| {
            node.lend();
            node.join();
        });
        for node in members {
            lab.control.until(&format!(
                r#"kubectl get node {} -o json | jq -e '(.spec.taints | length) == 0
                   and any(.status.conditions[]; .type == "Ready" and .status == "True")'"#,
                node.name()
            ));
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
        thread::scope(|scope| {
            for node in &self.nodes {
                scope.spawn(|| work(node));
            }
        });
    }

    /// The folder that nodes see as `/lab`. Its `scratch` is emptied for each test.
    pub fn share(&self) -> PathBuf {
        layout::share()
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
        if cluster_mark().exists() {
            self.start_control_plane();
            control.sh(r#"bash "$LAB_SCRIPTS/clear.sh""#);
            fs::remove_file(cluster_mark()).expect("the mark was just seen");
        }
        thread::scope(|scope| {
            for node in Node::all() {
                scope.spawn(move || node.clean());
            }
        });
    }

    fn start_control_plane(&self) {
        fs::write(cluster_mark(), "").expect("the lab's folder is writable");
        self.control.for_upkeep().sh(r#"bash "$LAB_SCRIPTS/plane.sh""#);
    }

    fn remove_from_cluster(&self, node: &Node) {
        node.leave();
        self.control.sh(&format!("kubectl delete node {} --ignore-not-found", node.name()));
    }

    /// Saves what explains a failure, since the next test wipes it.
    fn keep_logs(&self) -> io::Result<PathBuf> {
        let test = thread::current().name().unwrap_or("unnamed").replace("::", ".");
        let folder = layout::cache().join("failures").join(test);
        fs::create_dir_all(&folder)?;
        let on_node = "journalctl --no-pager -n 3000; ip -d address; ip route; ip netns
                       find /var/lib/cni /etc/cni -type f; tail -n 200 /var/log/pods/*/*/*.log";
        let on_control = format!(
            "cp \"$LAB_RUN\"/logs/* {}; kubectl --request-timeout 5s describe pods -A",
            quote(&folder.to_string_lossy())
        );
        let nodes = self.nodes.iter().map(|node| (&**node, on_node));
        for (host, script) in nodes.chain([(&self.control, &*on_control)]) {
            if let Ok(output) = host.submit(&format!("set +e; {script}"), "") {
                fs::write(folder.join(format!("{}.txt", host.name())), output.stdout)?;
            }
        }
        Ok(folder)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            match self.keep_logs() {
                Ok(folder) => eprintln!("lab: logs are in {}", folder.display()),
                Err(error) => eprintln!("lab: cannot keep the logs: {error}"),
            }
        }
    }
}

/// Present while the cluster may hold a test's objects.
fn cluster_mark() -> PathBuf {
    layout::run().join("cluster.used")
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

/// Brings the shared folder up to date with `dist/bin` and the nodes' scripts.
pub(crate) fn share_binaries() -> Result<()> {
    mirror(&layout::sources().join("guest"), &layout::share().join("guest"))?;
    mirror(&layout::checkout().join("dist/bin"), &layout::share().join("bin"))
        .context("cannot share dist/bin; `make dist` builds it")
}

fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        // An untouched copy keeps its time, by which the nodes know to skip it.
        if fs::read(&copy).ok() != Some(fs::read(entry.path())?) {
            fs::copy(entry.path(), &copy)?;
        }
    }
    Ok(())
}
