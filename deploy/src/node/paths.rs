//! Where things are on a node. The chart sets these variables, so `kubectl exec` needs no flags.

use std::path::{Path, PathBuf};

use clap::Args;

/// The credential that the installer keeps, relative to the config folder.
pub(crate) const KUBECONFIG: &str = "multus.d/multus.kubeconfig";
/// What the installer remembers across restarts, relative to the config folder.
pub(crate) const NOTES: &str = "multus.d/installer.json";
/// The same credential for whereabouts, which has its namespace. The Go DaemonSet's has another name.
pub(crate) const WHEREABOUTS_KUBECONFIG: &str = "whereabouts.d/ferrule.kubeconfig";
/// Where the chart's pod has the device plugin's config.
pub(crate) const POOLS: &str = "/etc/pcidp/config.json";
/// The file from which node-ranges IPAM learns the node's name, relative to sriov's state.
pub(crate) const NODE_NAME: &str = "node-name";

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Folders")]
pub(crate) struct Paths {
    /// Where the container runtime reads CNI configs
    #[arg(
        long,
        env = "FERRULE_CNI_CONF_DIR",
        default_value = "/etc/cni/net.d",
        value_name = "DIR"
    )]
    pub cni_conf_dir: PathBuf,
    /// Where the container runtime finds CNI plugins
    #[arg(long, env = "FERRULE_CNI_BIN_DIR", default_value = "/opt/cni/bin", value_name = "DIR")]
    pub cni_bin_dir: PathBuf,
    /// Where the primary CNI writes its config [default: the runtime's folder]
    #[arg(long, env = "FERRULE_PRIMARY_CONF_DIR", value_name = "DIR")]
    primary_conf_dir: Option<PathBuf>,
    /// Where sriov keeps its records
    #[arg(
        long,
        env = "FERRULE_SRIOV_STATE_DIR",
        default_value = "/var/lib/cni/sriov",
        value_name = "DIR"
    )]
    pub sriov_state_dir: PathBuf,
}

impl Paths {
    pub(crate) fn primary_conf_dir(&self) -> &Path {
        self.primary_conf_dir.as_deref().unwrap_or(&self.cni_conf_dir)
    }

    /// None unless the installer has put Ferrule's whereabouts on this node.
    pub(crate) fn whereabouts_kubeconfig(&self) -> Option<PathBuf> {
        Some(self.cni_conf_dir.join(WHEREABOUTS_KUBECONFIG)).filter(|path| path.exists())
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.cni_conf_dir.join(KUBECONFIG)
    }
}
