//! DEL: release the record, or without one, whatever can be shown to be this attachment's.

use ferrule_cni::{Attachment, Request, Verb};
use ferrule_ipam::Store as Leases;

use crate::attachment::recover::recover;
use crate::attachment::release::release;
use crate::config::Selector;
use crate::config::ipam::{IpamType, check_plugin};
use crate::context::Context;
use crate::error::Result;
use crate::ipam::{builtin, external};
use crate::store::Stored;
use crate::store::record::{self, Device};

pub(crate) async fn del(
    cx: &Context<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<()> {
    let _turn = match cx.store.turn(attachment).await {
        Err(error) if error.is_transient() => return Err(error),
        // Where the lock cannot be made, no ADD has it either.
        turn => turn.ok(),
    };
    undo(cx, request, attachment).await
}

/// The caller has the attachment's turn.
pub(super) async fn undo(
    cx: &Context<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<()> {
    let file = record::file_name(&attachment.container_id, &attachment.ifname);
    // A fault that stopped ADD must not stop the DEL that follows it.
    let selector = Selector::read(request).ok().flatten();
    let stored = load(cx, &file, selector.as_ref())?;

    if let Stored::Whole(record) = &stored {
        return match cx.store.lock_record(record)? {
            Some((record, lock)) if record.is_of(attachment) => {
                let released = release(cx, &record, &lock).await;
                released.map_err(|error| error.about(format_args!("device {}", record.device())))
            }
            _ => Ok(()),
        };
    }

    // With no record to go by, the config must tell what ADD may have done.
    if let Some(selector) = &selector {
        recover(cx, request, attachment, selector)?;
    }
    match IpamType::read(request).unwrap_or_default() {
        IpamType::None => {}
        IpamType::Builtin => {
            Leases::of_request(request).release_all(&builtin::owner(attachment))?
        }
        IpamType::External(plugin) if check_plugin(&plugin, &request.path).is_err() => {}
        IpamType::External(plugin) => {
            match external::forward(Verb::Del, &plugin, request, Some(attachment)).await {
                Ok(_) => {}
                Err(error) if matches!(stored, Stored::Torn) => return Err(error),
                // With no record at all there is most likely no address either.
                Err(error) => cx.log.warning(error),
            }
        }
    }
    cx.store.forget(&file)
}

/// Where there is no whole record, an ADD of the Go plugin that has the device's lock may be about to write one.
fn load(cx: &Context, file: &str, selector: Option<&Selector>) -> Result<Stored> {
    match (cx.store.load(file)?, selector) {
        (Stored::Nothing | Stored::Torn, Some(&Selector::Function(address)))
            if cx.sriov.sysfs.function(address).is_ok() =>
        {
            drop(cx.store.lock(&Device::Function(address))?);
            cx.store.load(file)
        }
        (stored, _) => Ok(stored),
    }
}
