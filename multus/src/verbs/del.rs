//! DEL: undo what the record says.

use std::time::Duration;

use ferrule_cni::{Attachment, IfName};

use super::context::Context;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::plan::ifnames;
use crate::release::undo;
use crate::state::{Record, Sandbox};

/// How long a DEL without a record waits to read a `clusterNetwork` that only the API server has.
const API_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn del(context: &Context<'_>, attachment: &Attachment) -> Result<()> {
    let Attachment { container_id, ifname, .. } = attachment;
    let mut runner = context.runner(attachment);
    let Some(mut record) = context.store.load(container_id, ifname)? else {
        // The pod may be older than multus on this node, and then it holds an address of the cluster network.
        let guessed = Record::new(container_id, Sandbox::default(), guess(context, ifname).await);
        let undone = undo(&runner, guessed).await;
        // A retry must guess again, from a config that may have been mended.
        return undone.and(context.store.remove(container_id));
    };
    if record.damaged {
        context.log.warning(
            "the record is damaged; undoing the cached results and the config's own networks",
        );
        let mut guesses = guess(context, ifname).await;
        guesses.retain(|guess| record.delegates.iter().all(|known| known.ifname != guess.ifname));
        record.delegates.splice(..0, guesses);
    }
    // A runtime that has lost track of the pod sends no arguments.
    if context.request.args.iter().next().is_none() && record.pod().is_some() {
        runner.args = record.sandbox.args.clone();
    }
    undo(&runner, record).await
}

/// The delegates that every pod gets. If the config cannot tell, DEL must still end.
async fn guess(context: &Context<'_>, primary: &IfName) -> Vec<Delegate> {
    let delegates = context.common_networks(API_TIMEOUT).await.and_then(|all| {
        let named = all.iter().zip(ifnames(&all, primary)?);
        Ok(named.map(|(wanted, ifname)| wanted.to_delegate(ifname)).collect())
    });
    delegates.unwrap_or_else(|error| {
        let warning = format_args!("no usable record, and the cluster network is unknown: {error}");
        context.log.warning(warning);
        Vec::new()
    })
}
