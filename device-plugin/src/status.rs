//! How the daemon is doing, for probes and metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::device::Device;
use crate::dra::Driver;
use crate::kubelet::Resource;
use crate::plan::PoolCounts;
use crate::provision::Report;

/// How late a scan may be. Making hundreds of VFs holds a driver's locks for minutes.
const SCAN_GRACE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Status {
    pub pools: BTreeMap<String, PoolStatus>,
    pub policies: Vec<Report>,
    /// Those of the last scan, if their traffic is served.
    pub devices: Vec<Arc<Device>>,
    pub dra: Option<Arc<Driver>>,
    pub bad_pools: usize,
    pub scans: u64,
    pub reloads: u64,
    pub failed_reloads: u64,
    pub config_is_stale: bool,
    /// When the next scan will be overdue.
    overdue_at: Option<Instant>,
}

pub(crate) struct PoolStatus {
    pub counts: PoolCounts,
    /// None until the pool has had a device.
    pub served: Option<Arc<Resource>>,
    /// The healthy devices of a DRA pool.
    pub claimable: Vec<String>,
}

impl PoolStatus {
    pub(crate) fn is_registered(&self) -> bool {
        self.served.as_ref().is_some_and(|resource| resource.is_watched())
    }
}

impl Status {
    pub(crate) fn count_scan(
        &mut self,
        pools: BTreeMap<String, PoolStatus>,
        bad_pools: usize,
        period: Duration,
    ) {
        (self.pools, self.bad_pools) = (pools, bad_pools);
        self.scans += 1;
        self.overdue_at = Some(Instant::now() + period + SCAN_GRACE);
    }

    pub(crate) fn count_reload(&mut self, succeeded: bool) {
        match succeeded {
            true => self.reloads += 1,
            false => self.failed_reloads += 1,
        }
        self.config_is_stale = !succeeded;
    }

    /// Does not depend on the kubelet, since a restart of this process would not mend that.
    pub(crate) fn health(&self) -> Result<(), String> {
        match self.overdue_at {
            Some(at) if at < Instant::now() => {
                Err("no scan of the node has succeeded for minutes".into())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn readiness(&self) -> Result<(), String> {
        if self.scans == 0 {
            return Err("the first scan is not done".into());
        }
        if self.dra.as_ref().is_some_and(|driver| !driver.is_published.load(Relaxed)) {
            return Err("the ResourceSlices are not current; the log says why".into());
        }
        let unregistered =
            self.pools.iter().filter(|(_, pool)| pool.served.is_some() && !pool.is_registered());
        match &unregistered.map(|(name, _)| name.as_str()).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            names => Err(format!("the kubelet is not watching {}", names.join(", "))),
        }
    }
}
