//! Getting back what no DEL came for. A leak is better than a duplicate, so only proof frees anything.

use std::time::{Duration, Instant};

use ferrule_cni::{Attachment, Code, Error, Request, ValidAttachment, Verb};
use ferrule_ipam::{Lock, Store};

use crate::attachment::release::release;
use crate::context::Node;
use crate::device::locate::{self, Place};
use crate::ipam::{self, PLUGIN_DEADLINE};
use crate::store::record::{self, Record};

/// How long an ADD goes on starting to release other pods' records of earlier boots.
const SWEEP_DEADLINE: Duration = Duration::from_secs(1);
/// How long an ADD waits for another pod's IPAM plugin.
pub(crate) const BYSTANDER_DEADLINE: Duration = Duration::from_secs(5);

/// Whether the attachment is provably over. That holds only while the caller has the device's lock.
pub(crate) fn is_dead(node: &Node, record: &Record) -> Result<bool, Error> {
    if record.predates(&node.boot_id) || record.is_returned() {
        return Ok(true);
    }
    let reassigned =
        node.state.allocation(&record.device())?.is_some() && !node.state.is_holder(record)?;
    // The allocation is all that names the namespace of a Go record, and now names a later pod's.
    let names_netns = record.ferrule.is_some() || !reassigned;
    if names_netns && locate::pod_netns(node, record)?.is_some() {
        return Ok(false);
    }
    Ok(reassigned || proves_death(&locate::locate(node, record)?, record))
}

/// Whether a netdev in this place shows that a namespace with no path has really ended.
pub(crate) fn proves_death(place: &Place, record: &Record) -> bool {
    match place {
        Place::Host(_) => true,
        Place::Pod(..) | Place::Away => false,
        // Release makes the VLAN again first, which fails while the old one lives.
        Place::Destroyed => record.link().is_some_and(|was| was.vlan.is_some()),
        // Nothing shows whether a process still has a vfio device.
        Place::NoNetdev => record.has_netdev(),
    }
}

/// Releases an attachment other than the caller's own.
pub(crate) async fn release_other(
    node: &Node<'_>,
    record: &Record,
    lock: &Lock,
    deadline: Duration,
) -> Result<(), Error> {
    let attachment = record
        .attachment()
        .ok_or_else(|| Error::new(Code::DECODE, "its name is not <container>-<ifname>"));
    let released = async { release(node, record, &attachment?, lock, deadline).await };
    released.await.map_err(|error| {
        error.context(format_args!("releasing {} from {}", record.device(), record.file))
    })
}

/// Releases the record if no call is at work on its device and `verdict` then says so.
pub(crate) async fn release_if(
    node: &Node<'_>,
    record: &Record,
    deadline: Duration,
    verdict: impl Fn(&Record) -> Result<bool, Error>,
) -> Result<bool, Error> {
    let Some(lock) = node.state.lock_if_free(&record.device())? else { return Ok(false) };
    match node.state.reload(record, lock)? {
        Some((record, lock)) if verdict(&record)? => {
            release_other(node, &record, &lock, deadline).await.map(|()| true)
        }
        _ => Ok(false),
    }
}

async fn release_in_passing(node: &Node<'_>, record: &Record) {
    if let Err(error) =
        release_if(node, record, BYSTANDER_DEADLINE, |record| is_dead(node, record)).await
    {
        node.log.warning(error);
    }
}

/// Releases records of earlier boots for a bounded time. Later ADDs take the rest.
pub(crate) async fn sweep(node: &Node<'_>, mut records: Vec<Record>) {
    let deadline = Instant::now() + SWEEP_DEADLINE;
    records.retain(|record| record.predates(&node.boot_id));
    // One whose IPAM plugin hangs must not stand before the others every time.
    fastrand::shuffle(&mut records);
    for record in records.iter().take_while(|_| Instant::now() < deadline) {
        release_in_passing(node, record).await;
    }
}

/// Releases the dead attachments that have leases in `store`.
pub(crate) async fn make_room(node: &Node<'_>, store: &Store) -> Result<(), Error> {
    for record in node
        .state
        .records()?
        .iter()
        .filter(|record| ipam::store(node, record).as_ref() == Some(store))
    {
        release_in_passing(node, record).await;
    }
    Ok(())
}

pub(crate) async fn gc(
    node: &Node<'_>,
    request: &Request,
    valid: &[ValidAttachment],
) -> Result<(), Error> {
    // A runtime knows only a pod's first interface, so for a listed container its word is not enough.
    let verdict = |record: &Record| {
        let is_listed = valid
            .iter()
            .any(|valid| record::file_name(&valid.container_id, &valid.ifname) == record.file);
        let of_listed = |Attachment { container_id, .. }| {
            valid.iter().any(|valid| valid.container_id == container_id)
        };
        Ok(!is_listed && (!record.attachment().is_some_and(of_listed) || is_dead(node, record)?))
    };
    let mut errors = Vec::new();
    for record in node.state.records()?.iter().filter(|record| record.name == request.name) {
        errors.extend(release_if(node, record, PLUGIN_DEADLINE, verdict).await.err());
    }
    let kind = ipam::kind(request)?;
    if ipam::is_external(&kind) {
        errors.extend(ipam::forward(Verb::Gc, &kind, request, None).await.err());
    } else if !kind.is_empty() {
        for lease in node.sriov.unrecorded_leases(&Store::of_request(request))? {
            let (address, owner) = (lease.address, lease.owner.container_id);
            node.log.warning(format_args!(
                "{address} is leased to {owner:?}, which no record names; it is left alone"
            ));
        }
    }
    Error::all(errors)
}
