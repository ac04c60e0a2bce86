//! CHECK and STATUS, which change nothing.

use std::time::Duration;

use ferrule_cni::{Attachment, Call, Code, Error, Verb};
use ferrule_json::Object;

use super::Invocation;
use crate::Result;
use crate::readiness::Indicator;

/// The runtime polls STATUS, so it gets a prompt answer.
const API_PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn check(call: &Invocation<'_>, attachment: &Attachment) -> Result<()> {
    let record = match call.store.load(&attachment.container_id, &attachment.ifname)? {
        Some(record) if record.damaged => {
            return Err(Error::new(Code::IO, "the sandbox's record is damaged"));
        }
        Some(record) => record,
        None => {
            return Err(Error::new(
                Code::UNKNOWN_CONTAINER,
                "multus has not attached this sandbox",
            ));
        }
    };
    let runner = call.runner(attachment);
    let mut errors = Vec::new();
    for delegate in record.delegates.iter().filter(|delegate| delegate.network.takes(Verb::Check)) {
        let check = async |plugins: &Call<'_>, capabilities: &Object| {
            let added = call.store.result(&record.container_id, delegate);
            let added = added.ok_or_else(|| {
                Error::new(Code::UNKNOWN_CONTAINER, "no result of its ADD is cached")
            })?;
            delegate.network.check(plugins, capabilities, Some(&added)).await
        };
        errors.extend(
            runner
                .run(Verb::Check, &record, delegate, check)
                .await
                .err()
                .map(|error| error.context(delegate)),
        );
    }
    Error::all(errors)
}

/// Covers the networks that every pod gets. One pod's own network must not make the node unready.
pub(super) async fn status(call: &Invocation<'_>) -> Result<()> {
    let all = call
        .configured(API_PATIENCE)
        .await
        .map_err(|error| Error::new(Code::NOT_AVAILABLE, error))?;
    for indicator in Indicator::configured(&call.config)
        .into_iter()
        .chain(Indicator::of_flannel(&all[0].network))
    {
        indicator.wait(Duration::ZERO, Code::NOT_AVAILABLE).await?;
    }
    for wanted in all {
        let status = wanted.network.status(&call.network_call()).await;
        status.map_err(|error| error.context(format_args!("network {:?}", wanted.name())))?;
    }
    Ok(())
}
