//! A node as the commands see it: its folders, its multus config and both plugins' records.

pub(crate) mod child;
pub(crate) mod conf_dir;
pub(crate) mod lock;
pub(crate) mod paths;
pub(crate) mod place;
pub(crate) mod records;

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use ferrule_multus::{Config, Store};
use ferrule_sriov::Sriov;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use self::conf_dir::ConfigFile;
use self::paths::Paths;
use self::records::Records;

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
    /// The same for a pod that has the node's root folder mounted here
    #[arg(long, env = "FERRULE_ROOT", hide = true)]
    root: Option<PathBuf>,
}

pub(crate) struct Node {
    pub paths: Paths,
    /// The first multus config, as far as it can be read; else the defaults.
    pub config: Config,
    pub config_file: Option<ConfigFile>,
    pub multus: Store,
    pub sriov: Sriov,
}

impl NodeArgs {
    /// Call it before any thread starts: only a lone thread can change its mount namespace.
    pub(crate) fn open(self) -> Result<Node> {
        if let Some(root) = &self.root {
            std::os::unix::fs::chroot(root)
                .and_then(|()| std::env::set_current_dir("/"))
                .with_context(|| format!("cannot enter the node at {}", root.display()))?;
        } else if self.enter_host {
            ensure!(
                child::sees_other_mounts() != Some(false),
                "cannot enter the node; set the chart's installer.hostPID, or run this on the node"
            );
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
        let file = conf_dir::first_multus(&files);
        let config = file.as_ref().map(ConfigFile::multus_config).unwrap_or_default();
        Ok(Node {
            multus: self.multus_state_dir.map_or_else(|| Store::of(&config), Store::new),
            sriov: Sriov { state_dir: self.paths.sriov_state_dir.clone(), ..Sriov::default() },
            paths: self.paths,
            config,
            config_file: file,
        })
    }
}

impl Node {
    /// Where multus looks for plugins.
    pub(crate) fn plugin_dirs(&self) -> Vec<PathBuf> {
        let mut dirs: Vec<_> =
            self.config.bin_dir.iter().chain([&self.paths.cni_bin_dir]).cloned().collect();
        dirs.dedup();
        dirs
    }

    /// The credential that multus uses.
    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.config.kubeconfig.clone().unwrap_or_else(|| self.paths.kubeconfig())
    }

    pub(crate) fn records(&self) -> Result<Records> {
        Ok(Records::new(self.multus.records()?, self.sriov.attachments()?))
    }
}
