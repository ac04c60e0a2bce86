//! A node as `status`, `doctor` and `uninstall` see it: its folders and both plugins' records.

pub(crate) mod conf_dir;
pub(crate) mod lock;
pub(crate) mod paths;
pub(crate) mod place;

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use ferrule_multus::{Record, Store};
use ferrule_sriov::{Sriov, Summary};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::Deserialize;
use serde_json::Value;

use self::conf_dir::Config;
use self::paths::Paths;

/// What every runtime calls a pod's interface on the cluster network.
pub(crate) const PRIMARY_IFNAME: &str = "eth0";

#[derive(Debug, Args)]
pub(crate) struct NodeArgs {
    #[command(flatten)]
    paths: Paths,
    /// Where multus keeps its records [default: its config's cniDir]
    #[arg(long, env = "FERRULE_MULTUS_STATE_DIR", value_name = "DIR")]
    multus_state_dir: Option<PathBuf>,
    /// From a privileged pod with hostPID and hostNetwork, use the node's file system
    #[arg(long, env = "FERRULE_ENTER_HOST")]
    enter_host: bool,
}

/// The keys of a multus config that these commands go by.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Settings {
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    pub kubeconfig: Option<PathBuf>,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    pub readinessindicatorfile: Option<PathBuf>,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    pub conf_dir: Option<PathBuf>,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    cni_dir: Option<PathBuf>,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    bin_dir: Option<PathBuf>,
    pub delegates: Vec<Value>,
    pub namespace_isolation: bool,
    pub global_namespaces: Vec<String>,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    pub multus_namespace: Option<String>,
}

impl Settings {
    pub(crate) fn of(config: &Config) -> Result<Self> {
        let plugin = config.network.plugins.first().cloned().unwrap_or_default();
        ferrule_json::from_value(&plugin.into()).with_context(|| config.path.display().to_string())
    }
}

pub(crate) struct Node {
    pub paths: Paths,
    /// Those of the first multus config, if there is a readable one.
    pub settings: Settings,
    pub multus: Store,
    pub sriov: Sriov,
}

impl NodeArgs {
    /// Call it before any thread starts: only a lone thread can change its mount namespace.
    pub(crate) fn open(self) -> Result<Node> {
        if self.enter_host {
            // Whether a pod's namespace still exists can be told only from the node's own mounts.
            let enter = |host: File| {
                Ok(move_into_link_name_space(host.as_fd(), Some(LinkNameSpaceType::Mount))?)
            };
            File::open("/proc/1/ns/mnt")
                .and_then(enter)
                .context("cannot enter the node; the pod must be privileged, with hostPID")?;
        }
        // A broken config is for `doctor` to report, and must not stop it.
        let files = conf_dir::list(&self.paths.cni_conf_dir).unwrap_or_default();
        let config = files.iter().flat_map(|path| Config::read(path)).find(Config::is_multus);
        let settings = config.and_then(|config| Settings::of(&config).ok()).unwrap_or_default();
        let state_dir = self.multus_state_dir.or_else(|| settings.cni_dir.clone());
        Ok(Node {
            multus: state_dir.map(Store::new).unwrap_or_default(),
            sriov: Sriov { state_dir: self.paths.sriov_state_dir.clone(), ..Sriov::default() },
            paths: self.paths,
            settings,
        })
    }
}

impl Node {
    /// Where multus looks for plugins.
    pub(crate) fn plugin_dirs(&self) -> Vec<PathBuf> {
        let mut dirs: Vec<_> =
            self.settings.bin_dir.iter().chain([&self.paths.cni_bin_dir]).cloned().collect();
        dirs.dedup();
        dirs
    }

    pub(crate) fn records(&self) -> Result<Records> {
        Ok(Records { sandboxes: self.multus.records()?, devices: self.sriov.attachments()? })
    }
}

/// What is attached, by Ferrule or by the Go programs.
pub(crate) struct Records {
    /// multus's.
    pub sandboxes: Vec<Record>,
    /// sriov's.
    pub devices: Vec<Summary>,
}

impl Records {
    pub(crate) fn sandbox_of(&self, device: &Summary) -> Option<&Record> {
        self.sandboxes.iter().find(|sandbox| holds(sandbox, device))
    }

    /// `namespace/name`. Go's sriov does not record it, but its multus does.
    pub(crate) fn pod_of(&self, device: &Summary) -> Option<String> {
        device.pod.clone().or_else(|| pod_name(self.sandbox_of(device)?))
    }
}

pub(crate) fn holds(sandbox: &Record, device: &Summary) -> bool {
    sandbox.container_id.as_str() == device.container_id
}

/// Whether the record shows that the sandbox's namespace has lost its path. A Go record may name
/// none, or one under /proc that cannot be told from a later process's; those show nothing.
pub(crate) fn is_gone(sandbox: &Record) -> bool {
    let is_lost = |path: &Path| {
        !path.exists() || sandbox.live_netns().is_none() && !path.starts_with("/proc")
    };
    sandbox.is_from_earlier_boot() || sandbox.netns().is_some_and(is_lost)
}

pub(crate) fn pod_name(sandbox: &Record) -> Option<String> {
    sandbox.pod().map(|(namespace, name)| format!("{namespace}/{name}"))
}

/// The pod, else the container as runtimes abbreviate it.
pub(crate) fn owner(pod: Option<String>, container: &str) -> String {
    pod.map_or_else(|| format!("container {container:.13}"), |pod| format!("pod {pod}"))
}
