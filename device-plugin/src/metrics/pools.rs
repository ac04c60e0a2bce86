//! What the daemon itself knows: its pools, its policies and its config.

use std::sync::atomic::Ordering::Relaxed;

use ferrule_pci::PciAddress;
use prometheus::Result;

use super::families::Families;
use crate::dra::Driver;
use crate::plan::{Holder, Holders};
use crate::status::Status;

pub(super) fn add(families: &Families, status: &Status) -> Result<()> {
    add_pools(families, status)?;
    add_policies(families, status)?;
    status.dra.iter().try_for_each(|driver| add_dra(families, driver))?;
    add_daemon(families, status)
}

fn add_dra(families: &Families, driver: &Driver) -> Result<()> {
    let published = families.gauge(
        "sriovdp_slices_published",
        &[],
        "Whether the node's ResourceSlices are current.",
    )?;
    published.with_label_values::<&str>(&[]).set(driver.is_published.load(Relaxed).into());
    let claims = families.counter(
        "sriovdp_claims_total",
        &["call", "result"],
        "Claims that the kubelet asked to have prepared or unprepared.",
    )?;
    for (call, counts) in [("prepare", &driver.prepares), ("unprepare", &driver.unprepares)] {
        claims.with_label_values(&[call, "ok"]).inc_by(counts.ok.load(Relaxed));
        claims.with_label_values(&[call, "error"]).inc_by(counts.failed.load(Relaxed));
    }
    Ok(())
}

/// What only the kubelet can tell.
pub(super) fn add_holders(families: &Families, status: &Status, holders: &Holders) -> Result<()> {
    let free = families.gauge(
        "sriovdp_devices_free",
        &["resource"],
        "Healthy devices that no pod has.",
    )?;
    let allocated =
        families.gauge("sriovdp_devices_allocated", &["resource"], "Devices that pods have.")?;
    for (name, pool) in &status.pools {
        let count = pool.served.as_ref().map_or(0, |resource| resource.count_free(holders));
        let count = count + pool.claimable.iter().filter(|id| holders.of(id).is_empty()).count();
        free.with_label_values(&[name]).set(count as u64);
        allocated.with_label_values(&[name]).set(holders.count(name) as u64);
    }
    // The exporter's type, though it is always 1.
    let held = families.counter(
        "sriov_kubepoddevice",
        &["pciAddr", "dev_type", "namespace", "pod", "container"],
        "The container that has a PCI device.",
    )?;
    for Holder { id, resource, namespace, pod, container } in &holders.containers {
        if id.parse::<PciAddress>().is_ok() {
            let series = held.with_label_values(&[id, resource, namespace, pod, container]);
            series.inc_by(1 - series.get());
        }
    }
    Ok(())
}

fn add_policies(families: &Families, status: &Status) -> Result<()> {
    let states = families.gauge(
        "sriovdp_policy",
        &["policy", "resource", "pf", "state"],
        "The state of a policy on a PF.",
    )?;
    let waits = families.gauge(
        "sriovdp_policy_waits_for",
        &["policy", "resource", "pf", "pciAddr", "holder"],
        "A device that a policy must change, and who has it.",
    )?;
    for report in &status.policies {
        let (index, state) = (report.policy.to_string(), report.verdict.state.to_string());
        let (resource, pf) = (&*report.resource, report.pf.as_deref().unwrap_or_default());
        states.with_label_values(&[&index, resource, pf, &state]).set(1);
        for wait in &report.waits_for {
            waits.with_label_values(&[&index, resource, pf, &wait.device, &wait.holder]).set(1);
        }
    }
    Ok(())
}

fn add_pools(families: &Families, status: &Status) -> Result<()> {
    let devices = families.gauge(
        "sriovdp_devices",
        &["resource", "state"],
        "Devices that the pool selects.",
    )?;
    let registered = families.gauge(
        "sriovdp_registered",
        &["resource"],
        "Whether the kubelet is watching the pool.",
    )?;
    let registrations = families.counter(
        "sriovdp_registrations_total",
        &["resource"],
        "Times that the kubelet began to watch the pool.",
    )?;
    let allocations = families.counter(
        "sriovdp_allocations_total",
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
    let reloads = families.counter(
        "sriovdp_config_reloads_total",
        &["result"],
        "Changes to the config file.",
    )?;
    let stale = families.gauge(
        "sriovdp_config_stale",
        &[],
        "Whether the file is bad and an earlier one is in force.",
    )?;
    let bad = families.gauge(
        "sriovdp_config_bad_pools",
        &[],
        "Pools in the config that are not valid.",
    )?;
    let scans =
        families.counter("sriovdp_scans_total", &[], "Times that the node's devices were read.")?;
    reloads.with_label_values(&["ok"]).inc_by(status.reloads);
    reloads.with_label_values(&["error"]).inc_by(status.failed_reloads);
    stale.with_label_values::<&str>(&[]).set(status.config_is_stale.into());
    bad.with_label_values::<&str>(&[]).set(status.bad_pools as u64);
    scans.with_label_values::<&str>(&[]).inc_by(status.scans);
    Ok(())
}
