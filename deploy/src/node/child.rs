//! Running this program again, among the node's files.
//!
//! Plugins must run there, and the installer must stay among its container's.

use std::path::PathBuf;

use tokio::process::Command;

use super::paths::Paths;

/// The variables that tell the child where things are. It inherits `FERRULE_ENTER_HOST`.
#[derive(Debug, Clone)]
pub(crate) struct Launcher(Vec<(&'static str, PathBuf)>);

impl Launcher {
    /// For a pod that has each folder at the node's own path.
    pub(crate) fn new(paths: &Paths) -> Self {
        Self(vec![
            ("FERRULE_CNI_CONF_DIR", paths.cni_conf_dir.clone()),
            ("FERRULE_CNI_BIN_DIR", paths.cni_bin_dir.clone()),
            ("FERRULE_SRIOV_STATE_DIR", paths.sriov_state_dir.clone()),
        ])
    }

    /// For one that has the node's root folder at `root`, or else hostPID. `conf_dir` is as the node sees it.
    pub(crate) fn under(root: Option<PathBuf>, conf_dir: PathBuf) -> Self {
        let way_in = match root {
            Some(root) => Some(("FERRULE_ROOT", root)),
            None => {
                (sees_other_mounts() == Some(true)).then(|| ("FERRULE_ENTER_HOST", "true".into()))
            }
        };
        Self(way_in.into_iter().chain([("FERRULE_CNI_CONF_DIR", conf_dir)]).collect())
    }

    pub(crate) fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new("/proc/self/exe");
        // Whatever name this process goes by.
        command.arg0("ferrule").arg(subcommand).envs(self.0.clone()).kill_on_drop(true);
        command
    }
}

/// Whether the first process has other files than this one. Without hostPID it is the container's own.
pub(super) fn sees_other_mounts() -> Option<bool> {
    let namespace = |process| std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    Some(namespace("1")? != namespace("self")?)
}
