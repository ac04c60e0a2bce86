//! The status in Prometheus's text format.
//!
//! The families are made anew for each scrape. So a pool that leaves the config leaves no series
//! behind, and a daemon that no one scrapes keeps none in memory.

use std::sync::atomic::Ordering::Relaxed;

use prometheus::core::{AtomicU64, Collector, GenericGaugeVec};
use prometheus::{IntCounterVec, Opts, Registry, Result, TextEncoder};

use crate::status::Status;

pub(crate) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) fn render(status: &Status) -> Result<String> {
    let families = Families(Registry::new_custom(Some("sriovdp".into()), None)?);
    add_pools(&families, status)?;
    add_daemon(&families, status)?;
    TextEncoder.encode_to_string(&families.0.gather())
}

fn add_pools(families: &Families, status: &Status) -> Result<()> {
    let devices =
        families.gauge("devices", &["resource", "state"], "Devices that the pool selects.")?;
    let registered =
        families.gauge("registered", &["resource"], "Whether the kubelet is watching the pool.")?;
    let registrations = families.counter(
        "registrations_total",
        &["resource"],
        "Times that the kubelet began to watch the pool.",
    )?;
    let allocations = families.counter(
        "allocations_total",
        &["resource", "result"],
        "Containers that asked for the pool's devices.",
    )?;
    for (name, pool) in &status.pools {
        let name = name.as_str();
        let [watches, served, refused] = pool.served.as_ref().map_or([0; 3], |resource| {
            [&resource.registrations, &resource.allocations, &resource.failed_allocations]
                .map(|counter| counter.load(Relaxed))
        });
        devices.with_label_values(&[name, "healthy"]).set(pool.counts.healthy);
        devices.with_label_values(&[name, "unhealthy"]).set(pool.counts.unhealthy);
        devices.with_label_values(&[name, "waiting"]).set(pool.counts.waiting);
        registered.with_label_values(&[name]).set(pool.is_registered().into());
        registrations.with_label_values(&[name]).inc_by(watches);
        allocations.with_label_values(&[name, "ok"]).inc_by(served);
        allocations.with_label_values(&[name, "error"]).inc_by(refused);
    }
    Ok(())
}

fn add_daemon(families: &Families, status: &Status) -> Result<()> {
    let reloads =
        families.counter("config_reloads_total", &["result"], "Changes to the config file.")?;
    let stale = families.gauge(
        "config_stale",
        &[],
        "Whether the file is bad and an earlier one is in force.",
    )?;
    let bad = families.gauge("config_bad_pools", &[], "Pools in the config that are not valid.")?;
    let scans = families.counter("scans_total", &[], "Times that the node's devices were read.")?;
    reloads.with_label_values(&["ok"]).inc_by(status.reloads);
    reloads.with_label_values(&["error"]).inc_by(status.failed_reloads);
    stale.with_label_values::<&str>(&[]).set(status.config_is_stale.into());
    bad.with_label_values::<&str>(&[]).set(status.bad_pools as u64);
    scans.with_label_values::<&str>(&[]).inc_by(status.scans);
    Ok(())
}

struct Families(Registry);

impl Families {
    fn gauge(&self, name: &str, labels: &[&str], help: &str) -> Result<GenericGaugeVec<AtomicU64>> {
        self.register(GenericGaugeVec::new(Opts::new(name, help), labels)?)
    }

    fn counter(&self, name: &str, labels: &[&str], help: &str) -> Result<IntCounterVec> {
        self.register(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    fn register<F: Collector + Clone + 'static>(&self, family: F) -> Result<F> {
        self.0.register(Box::new(family.clone()))?;
        Ok(family)
    }
}
