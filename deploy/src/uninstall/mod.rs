//! `ferrule uninstall`: hands a node back to its primary CNI.

mod cluster;
mod plan;
mod whereabouts;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use ferrule_cni::printable;
use ferrule_kubelet::ClaimStore;

use self::cluster::Cluster;
use self::plan::Plan;
use crate::node::lock::UninstallLock;
use crate::node::records::owner_of;
use crate::node::{Node, NodeArgs};

/// What every runtime calls a pod's interface on the cluster network.
const PRIMARY_IFNAME: &str = "eth0";

#[derive(Debug, Args)]
pub(crate) struct Uninstall {
    /// First take their secondary networks from the pods that have any
    #[arg(long)]
    force: bool,
    /// Only tell whether it would work
    #[arg(long)]
    dry_run: bool,
    /// Do so on every node of the chart's DaemonSet, through the API server
    #[arg(long)]
    all_nodes: bool,
    /// The DaemonSet's namespace
    #[arg(long, default_value = "kube-system", requires = "all_nodes")]
    namespace: String,
    /// The API server, if not the one of the kubeconfig or the pod
    #[arg(long, value_name = "URL", requires = "all_nodes")]
    api_server: Option<String>,
    /// If this exists, the runtime is CRI-O and the multus binary stays
    #[arg(long, env = "FERRULE_CRIO_SOCKET", value_name = "FILE")]
    #[arg(default_value = "/run/crio/crio.sock", conflicts_with = "all_nodes")]
    crio_socket: PathBuf,
    #[command(flatten)]
    node: NodeArgs,
}

impl Uninstall {
    pub(crate) async fn run(self) -> Result<()> {
        if self.all_nodes {
            let cluster = Cluster::connect(self.api_server.as_deref(), self.namespace)?;
            return cluster.uninstall(self.force, self.dry_run).await;
        }
        let node = self.node.open()?;
        Plan::make(&node.paths)?;
        if !self.force {
            require_no_attachments(&node)?;
        }
        if self.dry_run {
            eprintln!("this node can be uninstalled");
            return Ok(());
        }
        hand_back(&node, self.force, &self.crio_socket).await
    }
}

async fn hand_back(node: &Node, force: bool, crio_socket: &Path) -> Result<()> {
    let _folder = UninstallLock::begin(&node.paths.cni_conf_dir)?;
    // Anew, now that the installer can change nothing.
    let plan = Plan::make(&node.paths)?;
    if force {
        release(node).await?;
        for claim in claims(node)? {
            eprintln!("warning: {} cannot be unprepared once sriovdp has gone", printable(&claim));
        }
    }
    plan.restore_primary()?;
    plan.remove_configs()?;
    // A pod may have started since the first look, or be starting now.
    let finish = async {
        let paused = node.multus.pause_adds().await?;
        if !force {
            require_no_attachments(node)?;
        }
        release(node).await.map(|()| paused)
    };
    // An ADD that waits for this then finds no credential, and fails before it attaches anything.
    let _paused = match finish.await {
        Ok(paused) => paused,
        Err(error) => return plan.put_configs_back().and(Err(error)),
    };
    whereabouts::remove_from(&node.paths).await?;
    plan.remove_the_rest(crio_socket)?;
    node.multus.remove_leftovers()?;
    node.sriov.remove_leftovers()?;
    eprintln!("this node is back with its primary CNI");
    Ok(())
}

fn require_no_attachments(node: &Node) -> Result<()> {
    let records = node.records()?;
    let mut lines = Vec::new();
    for sandbox in &records.sandboxes {
        let owner = owner_of(sandbox);
        let secondary = sandbox.delegates.iter().filter(|it| it.ifname.as_str() != PRIMARY_IFNAME);
        lines.extend(secondary.map(|delegate| format!("{owner}: {delegate}")));
    }
    for device in records.devices.iter().filter(|device| records.sandbox_of(device).is_none()) {
        lines.push(format!("{}: sriov's {}", records.owner_of(device), device.ifname));
    }
    lines.extend(claims(node)?);
    if !lines.is_empty() {
        bail!(
            "secondary networks are attached, and nothing would free them afterwards:\n{}\
             delete these pods first, or take the networks from them with --force",
            lines.iter().map(|line| format!("  {}\n", printable(line))).collect::<String>()
        );
    }
    Ok(())
}

/// A pod with a claim cannot finish ending without our driver.
fn claims(node: &Node) -> Result<Vec<String>> {
    let records = ClaimStore::new(&node.config.kubelet_dir()).records()?.into_iter().flatten();
    Ok(records.map(|it| format!("{}/{}: the claim {}", it.namespace, it.pod, it.name)).collect())
}

/// Frees every secondary network, and leaves each pod's `eth0` to the primary's own DEL.
async fn release(node: &Node) -> Result<()> {
    let dirs = node.plugin_dirs();
    for sandbox in node.multus.records()? {
        let owner = owner_of(&sandbox);
        let had_secondary = sandbox.delegates.iter().any(|it| it.ifname.as_str() != PRIMARY_IFNAME);
        let released = node.multus.release_except(sandbox, PRIMARY_IFNAME, &dirs).await;
        released.with_context(|| format!("cannot release {owner}"))?;
        if had_secondary {
            eprintln!("released the secondary networks of {}", printable(&owner));
        }
    }
    let left = node.records()?;
    for device in &left.devices {
        let owner = left.owner_of(device);
        let released = node.sriov.release(device, &dirs).await;
        released.with_context(|| format!("cannot release {} of {owner}", device.ifname))?;
        eprintln!("released {} of {}", device.ifname, printable(&owner));
    }
    Ok(())
}
