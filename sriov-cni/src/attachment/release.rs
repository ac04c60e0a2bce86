//! The one way back from a record. It is safe to run twice, and to kill at any point.

use ferrule_cni::Attachment;
use ferrule_ipam::Lock;

use crate::context::Context;
use crate::device::restore::{reach, restore};
use crate::error::{Error, Result};
use crate::ipam::{builtin, external};
use crate::store::record::Record;

/// Returns the device if the record still holds it, frees the addresses, and deletes the record.
///
/// The caller has read or written the record under its device's lock, and has decided that the
/// attachment is over. Whatever fails stays recorded for another try, and an address is never
/// freed while a pod may still be using it.
pub(crate) async fn release(cx: &Context<'_>, record: &Record, _lock: &Lock) -> Result<()> {
    // A call's own attachment is taken as the runtime names it, and its errors need no name.
    if let Some(own) = cx.attachment_of(record) {
        return undo(cx, record, own).await;
    }
    let undone = match record.attachment() {
        Some(other) => undo(cx, record, &other).await,
        None => Err(Error::NoOwner),
    };
    let subject = format_args!("releasing {} from {}", record.device(), record.file);
    undone.map_err(|error| error.about(subject))
}

async fn undo(cx: &Context<'_>, record: &Record, attachment: &Attachment) -> Result<()> {
    let device = record.device();
    cx.store.repair_allocation(record, attachment.netns.as_deref())?;
    let is_holder = cx.store.is_holder(record)?;
    // A reboot has reset the hardware, and whatever has been done to it since is not ours to undo.
    let must_restore = is_holder && !record.predates(&cx.boot_id);

    let location = if must_restore { Some(reach(cx, record)?) } else { None };
    // DHCP's release is sent through the interface, so it goes first. Its failure stops no step
    // but the last two: the device must come back even while the plugin is down.
    let released_externally = external::release(cx, record, attachment).await;
    if let Some(location) = location {
        restore(cx, record, location)?;
    }
    if is_holder || cx.store.allocation(&device)?.is_none() {
        cx.store.deallocate(&device)?;
    }
    if let Err(error) = released_externally.and_then(|()| builtin::release(cx, record, attachment))
    {
        return Err(error.after(note_returned(cx, record)));
    }
    cx.store.forget(&record.file)?;
    cx.log.info(format_args!("released {device} from {}", record.file));
    Ok(())
}

/// Keeps the record for its addresses alone, so that the next try does not touch the device.
/// The file's time is that of the last try.
fn note_returned(cx: &Context, record: &Record) -> Result<()> {
    let mut rest = record.clone();
    rest.set_returned();
    cx.store.save(&rest)
}
