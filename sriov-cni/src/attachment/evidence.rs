//! Gathers what shows whether an attachment is dead. [`ferrule_cni::liveness`] weighs it.

use std::path::Path;

use ferrule_cni::Attachment;
use ferrule_cni::liveness::{
    Device, Evidence, Namespace, Progress, Reassignment, Runtime, Verdict,
};
use ferrule_link::Netns;

use crate::context::Context;
use crate::device::locate::{self, Location};
use crate::error::Result;
use crate::store::record::{Origin, Record};

/// Who wants to know. That is evidence too.
#[derive(Clone, Copy)]
pub(crate) enum Asker<'a> {
    /// STATUS, the operator's tool, or the ADD of another device.
    Onlooker,
    /// GC, with what its list says of the attachment.
    Gc(Runtime),
    /// A second ADD of the same attachment.
    RepeatedAdd,
    /// An ADD that has been given the same device, for the namespace at `netns`.
    NextAdd { netns: &'a Path },
}

/// Whether the attachment is provably over. That holds only while the caller has the device's lock.
pub(crate) fn is_dead(cx: &Context, record: &Record, asker: Asker) -> Result<bool> {
    let Verdict::Dead(reason) = gather(cx, record, asker)?.verdict() else { return Ok(false) };
    cx.log.debug(format_args!("{} is dead, since {reason}", record.file));
    Ok(true)
}

/// Looks at the record, then at the namespace, then for the device, but no further than it must.
fn gather(cx: &Context, record: &Record, asker: Asker) -> Result<Evidence> {
    let mut evidence = Evidence {
        runtime: if let Asker::Gc(runtime) = asker { runtime } else { Runtime::Silent },
        earlier_boot: record.predates(&cx.boot_id),
        progress: progress(record, asker),
        ..Evidence::default()
    };
    if evidence.runtime == Runtime::Listed || evidence.verdict().is_dead() {
        return Ok(evidence);
    }

    let allocation = cx.store.allocation(&record.device())?;
    let (reassignment, is_same_path) = match (&allocation, asker) {
        (Some(_), _) if !cx.store.is_holder(record)? => (Reassignment::Done, false),
        (Some(path), Asker::NextAdd { netns }) => (Reassignment::Requested, path == netns),
        _ => (Reassignment::None, false),
    };
    evidence.reassignment = reassignment;
    evidence.namespace = match (&record.origin, reassignment) {
        // The allocation is all that names the namespace of a Go record, and now names a later pod's.
        (Origin::Go { .. }, Reassignment::Done) => Namespace::Unknown,
        _ if locate::pod_netns(cx, record)?.is_none() => Namespace::Gone,
        _ if is_same_path => Namespace::Reused,
        _ => Namespace::Present,
    };
    if evidence.verdict() != Verdict::Unproven {
        return Ok(evidence);
    }

    // Only an ADD that needs the device has reason to wait for it.
    let location = match reassignment {
        Reassignment::Requested => locate::locate_patiently(cx, record)?,
        _ => locate::locate(cx, record)?,
    };
    Ok(Evidence { device: device(record, &location), ..evidence })
}

fn progress(record: &Record, asker: Asker) -> Progress {
    match asker {
        _ if record.is_returned() => Progress::Detached,
        Asker::RepeatedAdd | Asker::NextAdd { .. } if record.is_unfinished() => Progress::Abandoned,
        _ => Progress::Attached,
    }
}

fn device(record: &Record, location: &Location) -> Device {
    let is_vlan = record.link().is_some_and(|link| link.vlan.is_some());
    match location {
        Location::Host(_) => Device::OnHost,
        Location::Pod(..) => Device::InPod,
        Location::Away => Device::Unseen,
        Location::Destroyed if is_vlan => Device::MissingVlan,
        Location::Destroyed => Device::Missing,
        Location::NoNetdev if record.has_netdev() => Device::Removed,
        Location::NoNetdev => Device::Userspace,
    }
}

/// What a DEL shows of an allocation to `path` that has no record.
pub(crate) fn of_allocation(path: &Path, deleted: &Attachment) -> Evidence {
    let unknown = Evidence::default();
    match &deleted.netns {
        Some(netns) if netns == path => Evidence { runtime: Runtime::Ended, ..unknown },
        Some(_) => unknown,
        None if Netns::open(path).is_ok() => Evidence { namespace: Namespace::Present, ..unknown },
        None => Evidence { namespace: Namespace::Gone, ..unknown },
    }
}
