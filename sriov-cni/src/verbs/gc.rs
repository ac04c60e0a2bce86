//! GC: release this network's attachments that the runtime no longer has.

use ferrule_cni::liveness::Runtime;
use ferrule_cni::{Request, ValidAttachment, Verb};
use ferrule_ipam::{Lease, Store as Leases};

use crate::attachment::cleanup::release_if_dead;
use crate::attachment::evidence::Asker;
use crate::config::ipam::IpamType;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::ipam::{builtin, external};
use crate::store::record::{Record, file_name};

pub(crate) async fn gc(
    cx: &Context<'_>,
    request: &Request,
    valid: &[ValidAttachment],
) -> Result<()> {
    let mut errors = Vec::new();
    for record in cx.store.records()?.iter().filter(|record| record.network == request.name) {
        errors.extend(release_if_dead(cx, record, Asker::Gc(word_on(record, valid))).await.err());
    }
    match IpamType::read(request)? {
        IpamType::None => {}
        IpamType::Builtin => {
            for Lease { address, owner } in
                builtin::unrecorded(&cx.store, &Leases::of_request(request))?
            {
                cx.log.warning(format_args!(
                    "{address} is leased to {:?}, which no record names; it is left alone",
                    owner.container_id
                ));
            }
        }
        IpamType::External(plugin) => {
            errors.extend(external::forward(Verb::Gc, &plugin, request, None).await.err());
        }
    }
    Error::all(errors)
}

/// A runtime knows only a pod's first interface, so it says nothing of a listed container's others.
fn word_on(record: &Record, valid: &[ValidAttachment]) -> Runtime {
    let container = record.attachment().map(|attachment| attachment.container_id);
    if valid.iter().any(|valid| file_name(&valid.container_id, &valid.ifname) == record.file) {
        Runtime::Listed
    } else if valid.iter().any(|valid| Some(&valid.container_id) == container.as_ref()) {
        Runtime::Silent
    } else {
        Runtime::Ended
    }
}
