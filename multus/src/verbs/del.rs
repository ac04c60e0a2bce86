//! DEL: undo what the record says.

use std::time::Duration;

use ferrule_cni::Attachment;

use super::Invocation;
use crate::state::Sandbox;
use crate::{Delegate, Record, Result, plan};

/// How long a DEL without a record waits to read a `clusterNetwork` that only the API server has.
const API_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn del(call: &Invocation<'_>, attachment: &Attachment) -> Result<()> {
    let Attachment { container_id, ifname, .. } = attachment;
    let mut record = match call.store.load(container_id, ifname)? {
        Some(record) if !record.damaged => {
            let mut runner = call.runner(attachment);
            // A runtime that has lost track of the pod sends none.
            if call.request.args.iter().next().is_none() && record.pod().is_some() {
                runner.args = record.sandbox.args.clone();
            }
            return call.store.undo(record, &runner).await;
        }
        Some(damaged) => {
            call.log.warning(
                "the record is damaged; undoing the cached results and the config's own networks",
            );
            damaged
        }
        None => Record::new(container_id, Sandbox::default(), Vec::new()),
    };
    // The pod may be older than multus on this node, and then it holds an address of the cluster network.
    match configured(call, attachment).await {
        Ok(mut delegates) => {
            delegates
                .retain(|guess| record.delegates.iter().all(|known| known.ifname != guess.ifname));
            record.delegates.splice(..0, delegates);
        }
        Err(error) => {
            call.log.warning(format_args!("no record, and the cluster network is unknown: {error}"))
        }
    }
    call.store.undo(record, &call.runner(attachment)).await
}

async fn configured(call: &Invocation<'_>, attachment: &Attachment) -> Result<Vec<Delegate>> {
    let all = call.configured(API_PATIENCE).await?;
    let ifnames = plan::ifnames(&all, &attachment.ifname)?;
    let delegate = |(wanted, ifname): (plan::Wanted, _)| Delegate {
        name: wanted.name(),
        ifname,
        device: None,
        network: wanted.network,
        capabilities: None,
        // Nothing shows that its ADD succeeded, so it cannot block the pod for ever.
        failed_undos: Some(0),
    };
    Ok(all.into_iter().zip(ifnames).map(delegate).collect())
}
