//! Attachments, as an operator's tool lists and releases them.

use std::net::IpAddr;
use std::path::PathBuf;

use ferrule_cni::{Error, Mac};
use ferrule_ipam::{Lease, Lock, Store as Leases};
use ferrule_pci::PciAddress;
use serde::Serialize;

use crate::attachment::cleanup::release_if_dead;
use crate::attachment::evidence::{self, Asker};
use crate::attachment::release::release;
use crate::context::{Context, Sriov};
use crate::ipam::builtin::{self, LeaseIndex};
use crate::store::Store;
use crate::store::record::{Origin, Record};
use crate::verbs::check::device_faults;

/// One attachment, from its record.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The record's file, `<container>-<ifname>`.
    pub file: String,
    /// The pod's sandbox.
    #[serde(rename = "containerID")]
    pub container_id: String,
    /// The interface's name in the pod.
    pub ifname: String,
    /// The config's name; empty if it has none.
    pub network: String,
    /// `namespace/name`. The Go plugin does not record it.
    pub pod: Option<String>,
    /// The namespace's path.
    pub netns: Option<PathBuf>,
    /// The PCI function. A virtual link that `pfOnly` moved has none.
    pub device: Option<PciAddress>,
    /// The netdev's name on the host; empty under a userspace driver.
    pub host_ifname: String,
    /// The PF's netdev, if the device is a VF of one.
    pub pf: Option<String>,
    /// The VF's number.
    pub vf: Option<u32>,
    /// The VLAN that the config set.
    pub vlan: Option<u32>,
    /// The interface's MAC.
    pub mac: Option<Mac>,
    /// Its addresses. For the Go plugin's records, those in host-local's default folder.
    pub addresses: Vec<IpAddr>,
    /// Whether the device is still this attachment's, and not returned or a later pod's.
    pub holds_device: bool,
    /// Whether the Go plugin made it.
    pub written_by_go: bool,
}

/// Those calls that judge or release need the host's network namespace, and its namespace paths
/// at the same places.
impl Sriov {
    /// Every attachment that has a readable record, ours or the Go plugin's.
    pub fn attachments(&self) -> Result<Vec<Summary>, Error> {
        let (mut cx, mut leases) = (Context::new(self, &[])?, LeaseIndex::default());
        cx.store.take_snapshot()?.iter().map(|record| summary(&cx, record, &mut leases)).collect()
    }

    /// For each of `attachments`, whether it [is dead](Self::is_dead). It reads the records once.
    pub fn are_dead(&self, attachments: &[Summary]) -> Result<Vec<Result<bool, Error>>, Error> {
        let mut cx = Context::new(self, &[])?;
        cx.store.take_snapshot()?;
        Ok(attachments.iter().map(|attachment| is_dead(&cx, attachment)).collect())
    }

    /// What is no longer as ADD left it, on the device of a live attachment.
    pub fn faults(&self, attachment: &Summary) -> Result<Vec<String>, Error> {
        let cx = Context::new(self, &[])?;
        match idle_record(&cx, attachment)? {
            Some((record, _lock)) if !record.is_unfinished() => Ok(device_faults(&cx, &record)?),
            _ => Ok(Vec::new()),
        }
    }

    /// Removes the locks and the empty folders that remain when the last record has gone.
    pub fn remove_leftovers(&self) -> Result<(), Error> {
        Ok(Store::new(&self.state_dir).remove_locks()?)
    }

    /// Whether the attachment is provably over. One that a call is at work on is not.
    pub fn is_dead(&self, attachment: &Summary) -> Result<bool, Error> {
        is_dead(&Context::new(self, &[])?, attachment)
    }

    /// Releases the attachment if it [is dead](Self::is_dead), and says whether it did.
    /// IPAM plugins are looked for in `cni_path`, then where ADD found them.
    pub async fn release_if_dead(
        &self,
        attachment: &Summary,
        cni_path: &[PathBuf],
    ) -> Result<bool, Error> {
        let cx = Context::new(self, cni_path)?;
        let Some(record) = cx.store.load(&attachment.file)?.whole() else { return Ok(false) };
        Ok(release_if_dead(&cx, &record, Asker::Onlooker).await?)
    }

    /// Releases the attachment as DEL would, even from a running pod.
    pub async fn release(&self, attachment: &Summary, cni_path: &[PathBuf]) -> Result<(), Error> {
        let cx = Context::new(self, cni_path)?;
        let Some(record) = cx.store.load(&attachment.file)?.whole() else { return Ok(()) };
        let Some((record, lock)) = cx.store.lock_record(&record)? else { return Ok(()) };
        Ok(release(&cx, &record, &lock).await?)
    }

    /// The stores that records have leases in.
    pub fn stores(&self) -> Result<Vec<Leases>, Error> {
        let cx = Context::new(self, &[])?;
        let records = cx.store.records()?;
        let mut stores: Vec<_> =
            records.iter().filter_map(|record| builtin::leases_of(&cx, record)).collect();
        stores.sort_by(|a, b| a.dir().cmp(b.dir()));
        stores.dedup();
        Ok(stores)
    }

    /// The leases in `store` that no record names. Nothing proves them dead: another plugin may share the store.
    pub fn unrecorded_leases(&self, store: &Leases) -> Result<Vec<Lease>, Error> {
        Ok(builtin::unrecorded(&Store::new(&self.state_dir), store)?)
    }
}

/// The attachment's record under its lock, unless a call is at work on it.
fn idle_record(cx: &Context, attachment: &Summary) -> Result<Option<(Record, Lock)>, Error> {
    let Some(record) = cx.store.load(&attachment.file)?.whole() else { return Ok(None) };
    Ok(cx.store.lock_record_if_free(&record)?)
}

fn is_dead(cx: &Context, attachment: &Summary) -> Result<bool, Error> {
    let Some((record, _lock)) = idle_record(cx, attachment)? else { return Ok(false) };
    Ok(evidence::is_dead(cx, &record, Asker::Onlooker)?)
}

fn summary(cx: &Context, record: &Record, leases: &mut LeaseIndex) -> Result<Summary, Error> {
    let owner = record.attachment().as_ref().map(builtin::owner).unwrap_or_default();
    let holds_device = !record.predates(&cx.boot_id) && cx.store.is_holder(record)?;
    let reported = record.result().and_then(|result| result.interfaces.first()?.mac.parse().ok());
    let (pod, netns) = match &record.origin {
        Origin::Ferrule(details) => (details.pod.clone(), Some(details.netns.clone())),
        Origin::Go { .. } => {
            (None, cx.store.allocation(&record.device())?.filter(|_| holds_device))
        }
    };
    Ok(Summary {
        file: record.file.clone(),
        container_id: owner.container_id,
        ifname: owner.ifname,
        network: record.network.as_ref().map(ToString::to_string).unwrap_or_default(),
        pod,
        netns,
        device: record.device_id,
        host_ifname: record.original.name.clone(),
        pf: record.vf.map(|_| record.master.clone()),
        vf: record.vf,
        vlan: record.options.vlan.map(|vlan| vlan.id),
        mac: reported.or(record.options.mac).or(record.original.mac),
        addresses: leases.addresses(cx, record)?,
        holds_device,
        written_by_go: matches!(record.origin, Origin::Go { .. }),
    })
}
