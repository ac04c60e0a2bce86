//! The leases that this process keeps itself, in host-local's folders.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::PathBuf;

use ferrule_cni::Attachment;
use ferrule_ipam::{Lease, Owner, Store as Leases};

use crate::config::ipam::IpamType;
use crate::context::Context;
use crate::error::Result;
use crate::store::Store;
use crate::store::record::{self, Origin, Record};

pub(crate) fn owner(attachment: &Attachment) -> Owner {
    Owner {
        container_id: attachment.container_id.to_string(),
        ifname: attachment.ifname.to_string(),
    }
}

/// The folder that has the record's leases, if they are ours to manage.
pub(crate) fn leases_of(cx: &Context, record: &Record) -> Option<Leases> {
    match (&record.origin, cx.request_for(record)) {
        (Origin::Ferrule(details), _) => details.store.as_ref().map(Leases::new),
        _ if record.ipam != IpamType::Builtin => None,
        (Origin::Go { .. }, Some(request)) => Some(Leases::of_request(request)),
        (Origin::Go { .. }, None) => Some(Leases::of_network(None, record.network.as_ref())),
    }
}

/// Each folder's addresses by the file name of their owner's record. A folder is read when first needed.
#[derive(Default)]
pub(crate) struct LeaseIndex(HashMap<PathBuf, HashMap<String, Vec<IpAddr>>>);

impl LeaseIndex {
    /// The record's addresses. Where it does not list them, its leases are searched.
    pub(crate) fn addresses(&mut self, cx: &Context, record: &Record) -> Result<Vec<IpAddr>> {
        if let Some(result) = record.result() {
            return Ok(result.ips.iter().map(|ip| ip.address.addr()).collect());
        }
        let Some(leases) = leases_of(cx, record) else { return Ok(Vec::new()) };
        if !self.0.contains_key(leases.dir()) {
            let by_file = self.0.entry(leases.dir().into()).or_default();
            for Lease { address, owner } in leases.leases()? {
                let file = record::file_name(owner.container_id, owner.ifname);
                by_file.entry(file).or_default().push(address);
            }
        }
        Ok(self.0[leases.dir()].get(&record.file).cloned().unwrap_or_default())
    }
}

pub(crate) fn release(cx: &Context, record: &Record, attachment: &Attachment) -> Result<()> {
    let Some(leases) = leases_of(cx, record) else { return Ok(()) };
    match record.result() {
        Some(_) => {
            Ok(leases.release(&owner(attachment), &LeaseIndex::default().addresses(cx, record)?)?)
        }
        None => Ok(leases.release_all(&owner(attachment))?),
    }
}

/// The leases that no record names.
pub(crate) fn unrecorded(store: &Store, leases: &Leases) -> Result<Vec<Lease>> {
    // A record is written before its lease and deleted after it, so this order, with a second
    // look at what is left, reports no attachment that merely came or went meanwhile.
    let mut found = leases.leases()?;
    let files: HashSet<_> = store.records()?.into_iter().map(|record| record.file).collect();
    found.retain(|Lease { address, owner }| {
        !files.contains(&record::file_name(&owner.container_id, &owner.ifname))
            && leases.holder(*address).ok().is_none_or(|now| now.as_ref() == Some(owner))
    });
    Ok(found)
}
