//! From a config's selector to a device that is locked, clean and fit to be given away.
//!
//! Each kind of selector takes the same three steps: lock the device, release it from its
//! previous pod, and see that it is eligible.

use std::path::Path;
use std::time::{Duration, Instant};

use ferrule_ipam::Lock;
use ferrule_pci::{Function, PciAddress};

use crate::attachment::evidence::{self, Asker};
use crate::attachment::release::release;
use crate::config::Selector;
use crate::context::Context;
use crate::device::eligibility::{Eligible, INSPECT, allocated};
use crate::device::locate::{self, Location};
use crate::device::master::{self, Master};
use crate::error::{Error, Result, Step};
use crate::store::record::{Device, Record};

const RELEASE_POLL: Duration = Duration::from_millis(100);

/// A device that no attachment holds.
pub(crate) struct Acquired {
    pub device: Eligible,
    /// Keeps other calls from the device.
    pub lock: Lock,
    /// The records of all other devices, which had to be read to find this one's.
    pub other_records: Vec<Record>,
}

/// `netns` is the path of the namespace that asks.
pub(crate) async fn acquire(
    cx: &Context<'_>,
    selector: &Selector,
    netns: &Path,
    release_timeout: Duration,
) -> Result<Acquired> {
    match selector {
        Selector::Function(address) => {
            // The kubelet hands a VF on when its pod's containers have ended, which is before their DEL.
            let deadline = Instant::now() + release_timeout;
            loop {
                match acquire_function(cx, *address, netns).await {
                    Err(Error::Allocated(_)) if Instant::now() < deadline => {
                        tokio::time::sleep(RELEASE_POLL).await
                    }
                    acquired => return acquired,
                }
            }
        }
        Selector::VfOf { master, vf: Some(number) } => {
            let master = Master::read(cx, master)?;
            let vf = master.vf(*number)?;
            acquire_vf(cx, vf, cx.store.lock(&Device::Function(vf.address()))?, netns).await
        }
        Selector::VfOf { master, vf: None } => acquire_any_vf(cx, master, netns).await,
        Selector::Link(master) => acquire_link(cx, master, netns).await,
    }
}

/// Releases the device's former attachments, or fails if one lives. Returns all other records.
async fn release_previous(
    cx: &Context<'_>,
    device: &Device,
    lock: &Lock,
    netns: &Path,
) -> Result<Vec<Record>> {
    let (formers, others): (Vec<_>, _) =
        cx.store.records()?.into_iter().partition(|record| record.device() == *device);
    for former in &formers {
        cx.store.repair_allocation(former, None)?;
        let is_dead = evidence::is_dead(cx, former, Asker::NextAdd { netns })?;
        if !is_dead && cx.store.is_holder(former)? {
            return Err(allocated(device, &former.owner()));
        }
        if is_dead || would_pass_for_holder(cx, former, netns)? {
            match release(cx, former, lock).await {
                Err(error) if cx.store.is_holder(former)? => return Err(error),
                // The device is clean, and its former address is no concern of the new pod's.
                Err(error) => cx.log.warning(error),
                Ok(()) => {}
            }
        }
    }
    Ok(others)
}

/// A DEL that was killed late leaves a record with no allocation. If the new pod's namespace has the
/// same path, that record's repeated DEL would take the new allocation for its own.
fn would_pass_for_holder(cx: &Context, former: &Record, netns: &Path) -> Result<bool> {
    let same_path = former.details().is_some_and(|details| details.netns == netns);
    Ok(same_path && !matches!(locate::locate(cx, former)?, Location::Pod(..)))
}

async fn acquire_function(cx: &Context<'_>, address: PciAddress, netns: &Path) -> Result<Acquired> {
    let function = cx.sriov.sysfs.function(address).step(INSPECT)?;
    let id = Device::Function(address);
    let lock = cx.store.lock(&id)?;
    let other_records = release_previous(cx, &id, &lock, netns).await?;
    Ok(Acquired { device: Eligible::function(cx, &function)?, lock, other_records })
}

async fn acquire_vf(cx: &Context<'_>, vf: &Function, lock: Lock, netns: &Path) -> Result<Acquired> {
    let other_records = release_previous(cx, &Device::Function(vf.address()), &lock, netns).await?;
    Ok(Acquired { device: Eligible::vf(cx, vf)?, lock, other_records })
}

async fn acquire_any_vf(cx: &Context<'_>, master: &str, netns: &Path) -> Result<Acquired> {
    let master = Master::read(cx, master)?;
    for vf in master.candidates() {
        let vf = vf?;
        let Some(lock) = cx.store.lock_if_free(&Device::Function(vf.address()))? else { continue };
        match acquire_vf(cx, vf, lock, netns).await {
            Ok(acquired) => return Ok(acquired),
            Err(error) => cx.log.debug(format_args!("passing over {}: {error}", vf.address())),
        }
    }
    Err(master.exhausted())
}

async fn acquire_link(cx: &Context<'_>, name: &str, netns: &Path) -> Result<Acquired> {
    let names_it = |record: &&Record| {
        (record.vf.is_none() && record.master == name) || record.original.name == name
    };
    let id = match master::link(cx, name)? {
        Some(link) => locate::device_of(cx, &link),
        // A pod has it, or had it and left it destroyed or under another name.
        None => {
            cx.store.records()?.iter().find(names_it).ok_or_else(|| master::missing(name))?.device()
        }
    };
    let lock = cx.store.lock(&id)?;
    let other_records = release_previous(cx, &id, &lock, netns).await?;
    let link = master::link(cx, name)?.ok_or_else(|| master::missing(name))?;
    Ok(Acquired { device: Eligible::link(cx, id, link)?, lock, other_records })
}
