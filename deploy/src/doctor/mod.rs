//! `ferrule doctor`: what is wrong on this node, and how to mend it.

mod cluster;
mod config;
mod hardware;
mod leaks;
mod migrate;
mod networks;
mod pods;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use ferrule_cni::files;

use self::cluster::Cluster;
use self::report::Report;
use crate::node::paths::NODE_NAME;
use crate::node::{Node, NodeArgs};
use crate::output::Format;

const MAX_NODE_NAME: usize = 1024;

#[derive(Debug, Args)]
pub(crate) struct Doctor {
    /// Release the attachments that are proven dead
    #[arg(long, conflicts_with = "migrate")]
    repair: bool,
    /// Instead, list each config that would mean something else than it does to the Go programs
    #[arg(long)]
    migrate: bool,
    /// The device plugin's config [default: the ConfigMap kube-system/sriovdp-config]
    #[arg(long, value_name = "FILE", requires = "migrate")]
    pools: Option<PathBuf>,
    /// Read the cluster with this credential instead of multus's
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// This node's name in Kubernetes [default: as the installer noted it, else the host name]
    #[arg(long, env = "FERRULE_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// How to print the findings
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    node: NodeArgs,
}

impl Doctor {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let node = self.node.open()?;
        let cluster = Cluster::read(&self.kubeconfig.unwrap_or_else(|| node.kubeconfig())).await;
        let report = if self.migrate {
            migrate::check(&node, &cluster, self.pools.as_deref()).await
        } else {
            let name = self.node_name.map_or_else(|| node_name(&node), Ok)?;
            check(&node, &name, &cluster, self.repair).await
        };
        report.print(self.output)?;
        Ok(if report.has_problem() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Without the cluster, each check still looks at what the node has.
async fn check(node: &Node, name: &str, cluster: &Result<Cluster>, repair: bool) -> Report {
    let networks = networks::all(node, cluster.as_ref().ok());
    let sysfs = &node.sriov.sysfs;
    let mut report = Report::default();
    report.add("iommu", hardware::iommu(sysfs));
    report.add("vfs", hardware::vfs(sysfs));
    report.add("drivers", hardware::drivers(sysfs));
    report.add("config", config::order(node));
    report.add("delegates", Ok(config::delegates(node, &networks)));
    report.add("flannel", config::flannel(node, &networks));
    report.add("token", cluster::token(&node.kubeconfig()).await);
    let leaks = leaks::check(node, &networks, cluster.as_ref().ok(), name, repair);
    report.add("leaks", leaks.await);
    match cluster {
        Ok(cluster) => {
            report.add("pods", pods::networks(node, cluster, name));
            report.add("ranges", Ok(pods::shared_ranges(&networks, cluster)));
        }
        Err(error) => {
            report.skip("pods", error);
            report.skip("ranges", error);
        }
    }
    report
}

fn node_name(node: &Node) -> Result<String> {
    let noted = files::read(&node.paths.sriov_state_dir.join(NODE_NAME), MAX_NODE_NAME)?;
    let name = noted.unwrap_or_else(|| rustix::system::uname().nodename().to_bytes().into());
    Ok(String::from_utf8_lossy(&name).trim().to_lowercase())
}
