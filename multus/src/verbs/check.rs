//! CHECK: ask each delegate whether its attachment is still as ADD left it.

use ferrule_cni::{Attachment, Code, Error, Verb};

use super::context::Context;
use crate::error::Result;

pub(super) async fn check(context: &Context<'_>, attachment: &Attachment) -> Result<()> {
    let Some(record) = context.store.load(&attachment.container_id, &attachment.ifname)? else {
        return Err(Error::new(Code::UNKNOWN_CONTAINER, "multus has not attached this sandbox"));
    };
    if record.damaged {
        return Err(Error::new(Code::IO, "the sandbox's record is damaged"));
    }
    let runner = context.runner(attachment);
    let mut errors = Vec::new();
    for delegate in record.delegates.iter().filter(|delegate| delegate.network.takes(Verb::Check)) {
        if let Err(error) = runner.check(&record, delegate).await {
            errors.push(error.context(delegate));
        }
    }
    Error::all(errors)
}
