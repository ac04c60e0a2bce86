//! `ferrule doctor`: what is wrong on this node, and how to mend it.

mod addresses;
mod claims;
mod cluster;
mod config;
mod hardware;
mod leaks;
mod manifests;
mod migrate;
mod networks;
mod pods;
mod report;
mod whereabouts;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use ferrule_cni::files;
use ferrule_kubelet::ClaimStore;

use self::addresses::Wires;
use self::cluster::Cluster;
use self::leaks::Stores;
use self::networks::MAX_FINDINGS_EACH;
use self::pods::Pods;
use self::report::Report;
use self::whereabouts::Audit;
use crate::all_nodes::AllNodes;
use crate::mistakes;
use crate::node::paths::{NODE_NAME, POOLS};
use crate::node::{Node, NodeArgs};
use crate::output::Format;

const MAX_NODE_NAME: usize = 1024;

#[derive(Debug, Args)]
pub(crate) struct Doctor {
    /// Release the attachments that are proven dead
    #[arg(long, conflicts_with = "migrate")]
    repair: bool,
    /// Instead, list each config that would mean something else than it does to the Go programs
    #[arg(long, conflicts_with = "all_nodes")]
    migrate: bool,
    /// The device plugin's config [default: the chart's, or with --migrate the ConfigMap kube-system/sriovdp-config]
    #[arg(long, value_name = "FILE", conflicts_with = "all_nodes")]
    pools: Option<PathBuf>,
    /// Read the cluster with this credential instead of multus's; with --all-nodes, the kubeconfig for kubectl
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// This node's name in Kubernetes [default: as the installer noted it, else the host name]
    #[arg(long, env = "FERRULE_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// How to print the findings
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    cluster: AllNodes,
    #[command(flatten)]
    node: NodeArgs,
}

impl Doctor {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        if self.cluster.is_asked() && !self.migrate {
            let command: &[_] = if self.repair { &["doctor", "--repair"] } else { &["doctor"] };
            let report =
                Report::of_nodes(self.cluster.ask(self.kubeconfig.as_deref(), command).await?);
            report.print(self.output)?;
            return Ok(report.exit_code());
        }
        // Before the pod's own files go out of sight.
        let mounted = files::read(Path::new(POOLS), ferrule_json::MAX_BYTES).ok().flatten();
        let node = self.node.open()?;
        let pools = self.pools.as_deref().map(read_pools).transpose()?;
        let cluster = Cluster::new(&self.kubeconfig.unwrap_or_else(|| node.kubeconfig()));
        let report = if self.migrate {
            migrate::check(&node, &cluster, pools).await
        } else {
            let name = self.node_name.map_or_else(|| node_name(&node), Ok)?;
            check(&node, &name, &cluster, pools.or(mounted), self.repair).await
        };
        report.print(self.output)?;
        Ok(report.exit_code())
    }
}

/// Without the cluster, each check still looks at what the node has.
async fn check(
    node: &Node,
    name: &str,
    cluster: &Cluster,
    pools: Option<Vec<u8>>,
    repair: bool,
) -> Report {
    let sysfs = &node.sriov.sysfs;
    let mut report = Report::default();
    report.add("iommu", hardware::iommu(sysfs));
    report.add("vfs", hardware::vfs(sysfs));
    report.add("drivers", hardware::drivers(sysfs));
    if let Some(config) = pools {
        report.add("pools", Ok(mistakes::of_pools(&config, "intel.com").0));
    }
    report.add("policies", hardware::policies(&node.sriov.device_info_dir));
    report.add("config", config::order(node));
    report.add("disk", Ok(config::disk(node)));

    let (mut delegates, mut wrong, mut subnet_files) = (Vec::new(), Vec::new(), BTreeSet::new());
    let (mut stores, mut wires) = (Stores::default(), Wires::default());
    let mut audit = match node.paths.whereabouts_kubeconfig() {
        Some(kubeconfig) => Some(Audit::begin(kubeconfig).await),
        None => None,
    };
    let networks_seen = networks::each(node, cluster, |known| {
        delegates.extend(config::delegates(node, &known).into_iter().take(MAX_FINDINGS_EACH));
        let found =
            known.network.iter().flat_map(|it| mistakes::of_network(it, known.has_resource));
        wrong.extend(found.take(MAX_FINDINGS_EACH).map(|finding| finding.about(&known.origin)));
        subnet_files.extend(known.plugins().filter_map(|plugin| config::subnet_file(&plugin)));
        known.plugins().for_each(|plugin| stores.add(plugin));
        wires.add(&known);
        audit.iter_mut().for_each(|audit| audit.add(&known));
    })
    .await;
    report.add("delegates", Ok(delegates));
    report.add("networks", Ok(wrong));
    report.add("flannel", config::flannel(node, &subnet_files));
    report.add("token", cluster::token(&node.kubeconfig()).await);

    let claims = ClaimStore::new(&node.config.kubelet_dir());
    if claims.offers_path().exists() {
        report.add("claims", claims::check(&claims, cluster).await);
    }

    let records = node.records();
    let mut pods = Pods::new(node, name, records.as_ref().ok());
    let visit = |pod| {
        pods.visit(&pod);
        wires.visit(&pod);
        audit.iter_mut().for_each(|audit| audit.visit(&pod));
    };
    let pods_seen = match networks_seen {
        Ok(()) => cluster.each_pod(visit).await,
        unseen => unseen,
    };
    let Pods { addresses, findings, .. } = pods;
    let findings = records.as_ref().map(|_| findings).map_err(|error| anyhow!("{error:#}"));
    let interfaces = match records {
        Ok(records) => pods::interfaces(node, &records).await,
        Err(error) => Err(error),
    };
    report.add(
        "leaks",
        leaks::check(node, stores, pods_seen.is_ok().then_some(&addresses), repair).await,
    );
    report.add("interfaces", interfaces);
    match &pods_seen {
        Ok(()) => {
            report.add("pods", findings);
            report.add("ranges", Ok(wires.shared_ranges()));
            report.add("addresses", Ok(wires.duplicates()));
        }
        Err(error) => {
            ["pods", "ranges", "addresses"].into_iter().for_each(|it| report.skip(it, error))
        }
    }
    match (audit, &pods_seen) {
        (Some(audit), Ok(())) => report.add("whereabouts", audit.finish().await),
        (Some(_), Err(error)) => report.skip("whereabouts", error),
        (None, _) => {}
    }
    report
}

fn read_pools(file: &Path) -> Result<Vec<u8>> {
    files::read(file, ferrule_json::MAX_BYTES)?
        .with_context(|| format!("{} does not exist", file.display()))
}

fn node_name(node: &Node) -> Result<String> {
    let noted = files::read(&node.paths.sriov_state_dir.join(NODE_NAME), MAX_NODE_NAME)?;
    let name = noted.unwrap_or_else(|| rustix::system::uname().nodename().to_bytes().into());
    Ok(String::from_utf8_lossy(&name).trim().to_lowercase())
}
