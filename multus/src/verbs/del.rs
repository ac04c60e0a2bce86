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
    let mut runner = call.runner(attachment);
    let Some(mut record) = call.store.load(container_id, ifname)? else {
        // The pod may be older than multus on this node, and then it holds an address of the cluster network.
        let guess =
            Record::new(container_id, Sandbox::default(), configured(call, attachment).await);
        let undone = call.store.undo(guess, &runner).await;
        // A retry must guess again, from a config that may have been mended.
        return undone.and(call.store.remove(container_id));
    };
    if record.damaged {
        call.log.warning(
            "the record is damaged; undoing the cached results and the config's own networks",
        );
        let mut guesses = configured(call, attachment).await;
        guesses.retain(|guess| record.delegates.iter().all(|known| known.ifname != guess.ifname));
        record.delegates.splice(..0, guesses);
    }
    // A runtime that has lost track of the pod sends no arguments.
    if call.request.args.iter().next().is_none() && record.pod().is_some() {
        runner.args = record.sandbox.args.clone();
    }
    call.store.undo(record, &runner).await
}

/// The networks that every pod gets. If the config cannot tell, DEL must still end.
async fn configured(call: &Invocation<'_>, attachment: &Attachment) -> Vec<Delegate> {
    let delegate = |(wanted, ifname): (plan::Wanted, _)| Delegate {
        name: wanted.name(),
        ifname,
        device: None,
        network: wanted.network,
        capabilities: None,
        failed_undos: None,
    };
    let delegates = call.configured(API_PATIENCE).await.and_then(|all| {
        let ifnames = plan::ifnames(&all, &attachment.ifname)?;
        Ok(all.into_iter().zip(ifnames).map(delegate).collect())
    });
    delegates.unwrap_or_else(|error| {
        call.log
            .warning(format_args!("no usable record, and the cluster network is unknown: {error}"));
        Vec::new()
    })
}
