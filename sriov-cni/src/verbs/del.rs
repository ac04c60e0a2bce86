//! DEL: release the record, or without one, whatever can be shown to be this attachment's.

use ferrule_cni::{Attachment, Error, Request, Verb};
use ferrule_ipam::Store;

use crate::attachment::recover::salvage;
use crate::attachment::release::release;
use crate::config::Selector;
use crate::context::Node;
use crate::ipam::{self, PLUGIN_DEADLINE};
use crate::store::Stored;
use crate::store::record::{self, Device, Record};

pub(crate) async fn del(
    node: &Node<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<(), Error> {
    let file = record::file_name(&attachment.container_id, &attachment.ifname);
    // A fault that stopped ADD must not stop the DEL that follows it.
    let selector = Selector::read(request).ok().flatten();
    let mut stored = node.state.load(&file)?;
    if let (Stored::Nothing | Stored::Torn, Some(Selector::Function(address))) =
        (&stored, &selector)
        && node.sriov.sysfs.function(*address).is_ok()
    {
        // An ADD that has the lock may be about to write the record.
        drop(node.state.lock(&Device::Function(*address))?);
        stored = node.state.load(&file)?;
    }
    let was_torn = match stored {
        Stored::Whole(record) => return release_own(node, &record, attachment).await,
        Stored::Torn => true,
        Stored::Nothing => false,
    };
    if let Some(selector) = &selector {
        salvage(node, request, attachment, selector)?;
    }
    match ipam::kind(request).unwrap_or_default().as_str() {
        "" => {}
        kind if !ipam::is_external(kind) => {
            Store::of_request(request).release_all(&record::owner(attachment))?
        }
        kind => match ipam::forward(Verb::Del, kind, request, Some(attachment)).await {
            // With no record at all there is most likely no address either.
            Err(error) if !was_torn => node.log.warning(error),
            released => drop(released?),
        },
    }
    node.state.forget(&file)
}

async fn release_own(
    node: &Node<'_>,
    record: &Record,
    attachment: &Attachment,
) -> Result<(), Error> {
    let Some((record, lock)) = node.state.reload(record, node.state.lock(&record.device())?)?
    else {
        return Ok(());
    };
    // `a-b` with `c` has the same file as `a` with `b-c`.
    if record.ferrule.as_ref().is_some_and(|ours| ours.container_id != attachment.container_id) {
        return Ok(());
    }
    let released = release(node, &record, attachment, &lock, PLUGIN_DEADLINE).await;
    released.map_err(|error| error.context(format_args!("device {}", record.device())))
}
