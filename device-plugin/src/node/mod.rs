//! The node's devices, as far as pools care.

mod ddp;
pub(crate) mod events;
mod history;
mod routes;
mod scan;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};

use crate::config::Config;
use crate::context::{Context, LogOnce};
use crate::device::{Device, Kind};

/// Reads the node, and remembers what one reading cannot show.
pub(crate) struct Node {
    context: Arc<Context>,
    history: history::History,
    profiles: ddp::Profiles,
    unreadable: LogOnce,
}

impl Node {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            history: history::History::load(&context.flags.device_info_dir),
            profiles: ddp::Profiles::default(),
            unreadable: LogOnce::default(),
        }
    }

    /// Every network device and accelerator, with the facts that `config` can ask about.
    pub(crate) async fn devices(&mut self, config: &Config) -> Result<Vec<Arc<Device>>> {
        let (sysfs, root) = (self.context.sysfs.clone(), &self.context.flags.sysfs_root);
        ensure!(
            sysfs.is_mounted(),
            "{} is not sysfs; mount it, or set --sysfs-root",
            root.display()
        );
        let subfunctions = config.pools.iter().any(|pool| pool.kind == Kind::Subfunction);
        // Reads wait for the locks of a driver that is busy, and the kubelet must not.
        let mut scan = tokio::task::spawn_blocking(move || {
            let routes = routes::DefaultRoutes::read().context("cannot read the node's routes")?;
            anyhow::Ok(scan::scan(&sysfs, &routes, subfunctions)?)
        })
        .await??;

        let skipped = scan.failure.take().map(|error| format!("skipping a device: {error}"));
        self.unreadable.check(&self.context.log, skipped.map_or(Ok(()), Err));
        self.history.apply(&mut scan, Instant::now());
        let selectors = config.pools.iter().flat_map(|pool| &pool.selectors);
        for device in scan.devices.iter_mut().filter(|device| device.kind == Kind::Net) {
            if selectors.clone().any(|selector| selector.needs_ddp_profile(device)) {
                device.ddp_profile = self.profiles.of(device, &self.context.log).await;
            }
        }
        Ok(scan.devices.into_iter().map(Arc::new).collect())
    }

    /// Writes down what a restart must not forget.
    pub(crate) fn save(&mut self) -> Result<()> {
        self.history.save(&self.context.flags.device_info_dir)
    }
}
