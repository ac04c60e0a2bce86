//! Making a claim's devices ready. The record comes first, and all that follows is done each time,
//! so a first call, a repeat and a call after a kill or a reboot are one case.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ferrule_cni::files;
use ferrule_k8s::{Allocated, Claim, Client};
use ferrule_kubelet::{ClaimRecord, ClaimedDevice, DRA_DRIVER, Rebinding, dra};
use ferrule_pci::Sysfs;
use tokio::task::spawn_blocking;

use super::binding::{bind, is_served_by};
use super::driver::{Driver, save};
use super::parameters::VfConfig;
use super::slices::device_name;
use super::unprepare::{undo, unprepare};
use crate::config::Standing;
use crate::device::Device;
use crate::plan::Assignment;
use crate::text::excerpt;

pub(super) struct Prepared {
    pub record: ClaimRecord,
    /// Those that the claim only watches. Nothing is changed for them.
    pub watched: Vec<Allocated>,
}

pub(super) async fn prepare(driver: &Driver, api: &Client, asked: &dra::Claim) -> Result<Prepared> {
    let _turn = driver.turn(&asked.uid).await?;
    let mut record = ClaimRecord::default();
    (record.uid, record.namespace, record.name) =
        (asked.uid.clone(), asked.namespace.clone(), asked.name.clone());
    let prepared = take_devices(driver, api, record.clone()).await;
    // The kubelet unprepares a refused claim too, and the driver stays only while there is a record.
    let path = driver.store.record_path(&record.uid);
    if prepared.is_err() && !path.exists() {
        save(&path, &record)?;
    }
    prepared
}

async fn take_devices(driver: &Driver, api: &Client, mut record: ClaimRecord) -> Result<Prepared> {
    let claim =
        api.claim(&record.namespace, &record.name).await.context("cannot read the claim")?;
    let claim =
        claim.filter(|claim| claim.uid() == record.uid).context("the claim has been deleted")?;
    let node = driver.node()?;
    let ours =
        claim.devices().iter().filter(|it| it.driver == DRA_DRIVER && it.pool == node).cloned();
    let (watched, given): (Vec<_>, Vec<_>) = ours.partition(|it| it.admin_access);
    ensure!(watched.len() + given.len() > 0, "the claim has no device of this node");
    (record.pod, record.boot_id) =
        (claim.pods().next().unwrap_or_default().into(), files::boot_id()?);
    release_forgotten(driver, api, &record, &given).await?;

    // Nothing awaits from here to the record, so neither a plan nor another claim comes between.
    let (own, others): (Vec<_>, Vec<_>) =
        driver.store.records()?.into_iter().flatten().partition(|it| it.uid == record.uid);
    let mut rebindings = Vec::new();
    for allocated in &given {
        let admitted = admit(driver, &claim, allocated, &record, own.first(), &others);
        let (claimed, device) = admitted.with_context(|| format!("device {}", allocated.device))?;
        rebindings.extend(claimed.rebinding.clone().map(|rebinding| (device, rebinding.to)));
        record.devices.push(claimed);
    }
    save(&driver.store.record_path(&record.uid), &record)?;
    driver.ask_for_rescan();

    let sysfs = Sysfs::new(&driver.registrar.allocator.sysfs_root);
    let bind_all = move || {
        rebindings.iter().try_for_each(|(device, to)| {
            bind(&sysfs, &device.function, to)
                .with_context(|| format!("cannot bind {} to {to}", device.id))
        })
    };
    spawn_blocking(bind_all).await??;
    Ok(Prepared { record, watched })
}

/// The device as its pool would hand it over. The scheduler may have given it out before it was withdrawn.
pub(super) fn assignment(driver: &Driver, name: &str, resource: &str) -> Result<Assignment> {
    let view = driver.view.borrow();
    let device = view.devices.get(name).context("it is not on this node")?;
    let pool = view.pools.iter().find(|pool| pool.resource == resource);
    let found = pool.and_then(|pool| Some((pool, pool.select(device, Standing::Held)?)));
    let (pool, selector) =
        found.with_context(|| format!("it has left {resource}; create the pod anew"))?;
    let (pool, device, grants) = (pool.clone(), device.clone(), selector.grants());
    Ok(Assignment { pool, device, grants, listed: true, fault: None })
}

/// Refuses what would give the device twice, and what the pool does not allow.
fn admit(
    driver: &Driver,
    claim: &Claim,
    allocated: &Allocated,
    record: &ClaimRecord,
    earlier: Option<&ClaimRecord>,
    others: &[ClaimRecord],
) -> Result<(ClaimedDevice, Arc<Device>)> {
    let config = VfConfig::merge(&claim.parameters(allocated))?;
    let is_it = |id: &str| device_name(id) == allocated.device;
    ensure!(
        !others.iter().flat_map(|other| &other.devices).any(|it| is_it(&it.id)),
        "another claim still holds it, until that one's pod has ended"
    );
    let before = earlier.and_then(|earlier| earlier.devices.iter().find(|it| is_it(&it.id)));
    let offer =
        driver.store.offers()?.into_iter().find(|(id, _)| is_it(id)).map(|(_, it)| it.resource);
    let resource = before.map(|it| it.resource.clone()).or(offer);
    let resource = resource.context("it is in no DRA pool any more; create the pod anew")?;
    let Assignment { pool, device, grants, .. } = assignment(driver, &allocated.device, &resource)?;

    let is_in_use = before.is_some() && earlier.is_some_and(|it| it.boot_id == record.boot_id);
    let view = driver.view.borrow();
    ensure!(!view.by_kubelet.contains(&device.id), "a pod holds it through the device plugin");
    ensure!(is_in_use || !view.changing.contains(&device.id), "a policy is changing it");
    ensure!(
        grants.vhost_net || config.add_vhost_mount != Some(true),
        "addVhostMount needs needVhostNet in the pool {resource}"
    );

    let mut claimed = ClaimedDevice::default();
    claimed.rebinding = match before {
        Some(before) if is_in_use => before.rebinding.clone(),
        _ => rebinding(&device, config.driver.as_deref(), &pool.claim_drivers)?,
    };
    (claimed.id, claimed.resource, claimed.request) =
        (device.id.clone(), resource, allocated.request.clone());
    claimed.network = config.network(&record.namespace);
    Ok((claimed, device))
}

fn rebinding(
    device: &Device,
    wanted: Option<&str>,
    allowed: &[String],
) -> Result<Option<Rebinding>> {
    let from = device.function.driver()?.context("it has no driver")?;
    let Some(to) = wanted.filter(|wanted| !is_served_by(wanted, &from)) else { return Ok(None) };
    if !allowed.iter().any(|name| name == to) {
        bail!("its pool's claimDrivers are {allowed:?}, which lack the driver {:?}", excerpt(to));
    }
    Ok(Some(Rebinding { from, to: to.into() }))
}

/// A kubelet that has lost its state never unprepares, so this ends the records that are proven dead.
async fn release_forgotten(
    driver: &Driver,
    api: &Client,
    new: &ClaimRecord,
    wanted: &[Allocated],
) -> Result<()> {
    let is_wanted = |it: &ClaimedDevice| wanted.iter().any(|one| one.device == device_name(&it.id));
    for old in driver.store.records()?.into_iter().flatten() {
        if old.uid == new.uid {
            // The claim has been allocated anew.
            if !old.devices.iter().all(is_wanted) {
                undo(driver, &old.uid).await?;
            }
        } else if (&old.namespace, &old.name) == (&new.namespace, &new.name) {
            // The kubelet asks for no claim while it knows another of that name.
            unprepare(driver, &old.uid).await?;
        } else if old.boot_id != new.boot_id && old.devices.iter().any(is_wanted) {
            let claim = api.claim(&old.namespace, &old.name).await?;
            if claim.is_none_or(|claim| !claim.is_allocated_as(&old.uid)) {
                unprepare(driver, &old.uid).await?;
            }
        }
    }
    Ok(())
}
