//! The node's devices, as far as pools care.

mod ddp;
mod events;
mod history;
mod scan;
#[cfg(test)]
pub(crate) mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
pub(crate) use events::Events;
use ferrule_cni::log::Log;
use ferrule_host::DefaultRoutes;
use ferrule_link::Netlink;
use ferrule_pci::Sysfs;
pub(crate) use scan::{NETWORK_CLASS, current_usage, current_wiring};

use crate::config::Config;
use crate::device::{Device, Kind};
use crate::log_once::LogOnce;

/// Reads the node, and remembers what one reading cannot show.
pub(crate) struct Node {
    sysfs_root: PathBuf,
    /// Where the history outlives the process.
    state_dir: PathBuf,
    history: history::History,
    profiles: ddp::Profiles,
    unreadable: LogOnce,
}

impl Node {
    pub(crate) fn new(sysfs_root: &Path, state_dir: &Path) -> Self {
        Self {
            sysfs_root: sysfs_root.into(),
            state_dir: state_dir.into(),
            history: history::History::load(state_dir),
            profiles: ddp::Profiles::default(),
            unreadable: LogOnce::default(),
        }
    }

    /// Every network device and accelerator, with the facts that `config` can ask about.
    pub(crate) async fn devices(&mut self, config: &Config, log: &Log) -> Result<Vec<Arc<Device>>> {
        let (sysfs, root) = (Sysfs::new(&self.sysfs_root), self.sysfs_root.display());
        ensure!(sysfs.is_mounted(), "{root} is not sysfs; mount it, or set --sysfs-root");
        let subfunctions = config.pools.iter().any(|pool| pool.kind == Kind::Subfunction);
        // Reads wait for the locks of a driver that is busy, and the kubelet must not.
        let mut scan = tokio::task::spawn_blocking(move || {
            let routes = Netlink::open().and_then(|host| DefaultRoutes::read(&host));
            let routes = routes.context("cannot read the node's routes")?;
            anyhow::Ok(scan::scan(&sysfs, &routes, subfunctions)?)
        })
        .await??;

        let skipped = scan.failure.take().map(|error| format!("skipping a device: {error}"));
        self.unreadable.check(log, skipped.map_or(Ok(()), Err));
        self.history.apply(&mut scan, Instant::now());
        let selectors = config.pools.iter().flat_map(|pool| &pool.selectors);
        for device in scan.devices.iter_mut().filter(|device| device.kind == Kind::Net) {
            if selectors.clone().any(|selector| selector.needs_ddp_profile(device)) {
                device.ddp_profile = self.profiles.of(device, log).await;
            }
        }
        Ok(scan.devices.into_iter().map(Arc::new).collect())
    }

    /// Writes down what a restart must not forget.
    pub(crate) fn save(&mut self) -> Result<()> {
        self.history.save(&self.state_dir)
    }
}
