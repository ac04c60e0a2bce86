//! How the daemon is doing, for probes and metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::kubelet::Resource;
use crate::plan::PoolCounts;

/// How late a scan may be. Making hundreds of VFs holds a driver's locks for minutes.
const SCAN_GRACE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Status {
    pub pools: BTreeMap<String, PoolStatus>,
    bad_pools: usize,
    scans: u64,
    reloads: u64,
    failed_reloads: u64,
    config_is_stale: bool,
    /// When the next scan will be overdue.
    overdue_at: Option<Instant>,
}

pub(crate) struct PoolStatus {
    pub counts: PoolCounts,
    /// None until the pool has had a device.
    pub served: Option<Arc<Resource>>,
}

impl PoolStatus {
    fn is_registered(&self) -> bool {
        self.served.as_ref().is_some_and(|resource| resource.is_watched())
    }

    fn counter(&self, counter: fn(&Resource) -> &AtomicU64) -> u64 {
        self.served.as_ref().map_or(0, |resource| counter(resource).load(Relaxed))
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
        *if succeeded { &mut self.reloads } else { &mut self.failed_reloads } += 1;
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
        let unregistered =
            self.pools.iter().filter(|(_, pool)| pool.served.is_some() && !pool.is_registered());
        match &unregistered.map(|(name, _)| name.as_str()).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            names => Err(format!("the kubelet is not watching {}", names.join(", "))),
        }
    }

    pub(crate) fn metrics(&self) -> String {
        // A resource's name has no character that a label would need to escape.
        let by_pool = |more: &str, value: fn(&PoolStatus) -> u64| -> Vec<_> {
            self.pools
                .iter()
                .map(|(name, pool)| (format!("{{resource=\"{name}\"{more}}}"), value(pool)))
                .collect()
        };
        let one = |labels: &str, value| vec![(labels.to_owned(), value)];
        let families = [
            (
                "devices",
                "Devices that the pool selects.",
                [
                    by_pool(",state=\"healthy\"", |pool| pool.counts.healthy),
                    by_pool(",state=\"unhealthy\"", |pool| pool.counts.unhealthy),
                    by_pool(",state=\"waiting\"", |pool| pool.counts.waiting),
                ]
                .concat(),
            ),
            (
                "registered",
                "Whether the kubelet is watching the pool.",
                by_pool("", |pool| pool.is_registered().into()),
            ),
            (
                "registrations_total",
                "Times that the kubelet began to watch the pool.",
                by_pool("", |pool| pool.counter(|resource| &resource.registrations)),
            ),
            (
                "allocations_total",
                "Containers that asked for the pool's devices.",
                [
                    by_pool(",result=\"ok\"", |pool| {
                        pool.counter(|resource| &resource.allocations)
                    }),
                    by_pool(",result=\"error\"", |pool| {
                        pool.counter(|resource| &resource.failed_allocations)
                    }),
                ]
                .concat(),
            ),
            (
                "config_reloads_total",
                "Changes to the config file.",
                [
                    one("{result=\"ok\"}", self.reloads),
                    one("{result=\"error\"}", self.failed_reloads),
                ]
                .concat(),
            ),
            (
                "config_stale",
                "Whether the file is bad and an earlier one is in force.",
                one("", self.config_is_stale.into()),
            ),
            (
                "config_bad_pools",
                "Pools in the config that are not valid.",
                one("", self.bad_pools as u64),
            ),
            ("scans_total", "Times that the node's devices were read.", one("", self.scans)),
        ];
        let family = |(name, help, samples): (&str, &str, Vec<(String, u64)>)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let samples =
                samples.iter().map(|(labels, value)| format!("sriovdp_{name}{labels} {value}\n"));
            format!(
                "# HELP sriovdp_{name} {help}\n# TYPE sriovdp_{name} {kind}\n{}",
                samples.collect::<String>()
            )
        };
        families.map(family).concat()
    }
}
