//! `/metrics`, in Prometheus's text format.

mod calls;
mod families;
mod pools;
mod traffic;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ferrule_cni::log::Log;
use ferrule_kubelet::KubeletDir;
use ferrule_pci::Sysfs;
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;

use self::calls::Calls;
use self::families::Families;
use crate::kubelet::read_holders;
use crate::log_once::LogOnce;
use crate::plan::Certainty;
use crate::status::Status;

pub(crate) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) struct Metrics {
    pub status: watch::Receiver<Status>,
    /// None with `--basic-metrics`.
    pub sources: Option<Sources>,
}

/// Where the rest comes from: the VFs' traffic, their pods and the CNI plugins' calls.
pub(crate) struct Sources {
    sysfs: Sysfs,
    kubelet: KubeletDir,
    calls: Calls,
    log: Arc<Log>,
    /// Held while counters are read, so that a driver that hangs costs one thread.
    turn: Arc<Mutex<LogOnce>>,
}

impl Sources {
    pub(crate) fn open(
        sysfs_root: &Path,
        kubelet: KubeletDir,
        device_info_dir: &Path,
        log: &Arc<Log>,
    ) -> Result<Self> {
        let calls = Calls::listen(device_info_dir, log)?;
        Ok(Self {
            sysfs: Sysfs::new(sysfs_root),
            kubelet,
            calls,
            log: log.clone(),
            turn: Arc::default(),
        })
    }
}

impl Metrics {
    /// What takes time happens on another thread than the kubelet's calls.
    pub(crate) async fn scrape(&self) -> Result<String> {
        let families = Families::default();
        pools::add(&families, &self.status.borrow())?;
        let Some(sources) = &self.sources else { return Ok(families.render()?) };
        sources.calls.add(&families)?;

        let mut turn = sources.turn.clone().lock_owned().await;
        let holders = read_holders(&sources.kubelet, true).await;
        if !matches!(holders.certainty, Certainty::Unknown(_)) {
            pools::add_holders(&families, &self.status.borrow(), &holders)?;
        }
        let devices = self.status.borrow().devices.clone();
        let (sysfs, log) = (sources.sysfs.clone(), sources.log.clone());
        spawn_blocking(move || {
            turn.check(&log, traffic::add(&families, &sysfs, &devices));
            Ok(families.render()?)
        })
        .await?
    }
}
