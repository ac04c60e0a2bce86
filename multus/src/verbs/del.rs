//! DEL: undo what the record says, within the time that a runtime allows.

use std::time::Duration;

use ferrule_cni::{Attachment, Code, IfName};

use super::context::Context;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::plan::ifnames;
use crate::release::{Budget, undo};
use crate::state::{Record, Sandbox};

/// How long a DEL without a record waits to read a `clusterNetwork` that only the API server has.
const API_TIMEOUT: Duration = Duration::from_secs(2);
/// CRI-O kills DEL after a minute.
const TIME: Duration = Duration::from_secs(50);
/// The second DEL gives a slow delegate its chance. A runtime that retries has the kubelet's two minutes.
const SECOND_TIME: Duration = Duration::from_secs(110);
/// A runtime that retries does so for ever, and the pod cannot end meanwhile.
const LAST_TRY: u64 = 3;

pub(super) async fn del(context: &Context<'_>, attachment: &Attachment) -> Result<()> {
    let Context { store, log, .. } = context;
    let container = &attachment.container_id;
    // First of all, so that whatever becomes of this call, a later one can finish it.
    let count = store.ended.mark(container).inspect_err(|error| log.warning(error)).unwrap_or(1);
    let budget = Budget::new(if count == 2 { SECOND_TIME } else { TIME });
    match undo_sandbox(context, attachment, budget).await {
        Ok(()) => context.sweep().await,
        Err(error) if count >= LAST_TRY && store.ended.has(container) => log.error(format_args!(
            "DEL has failed {count} times, so the pod may end and the rest is retried later: {error}"
        )),
        Err(error) => return Err(error),
    }
    Ok(())
}

async fn undo_sandbox(
    context: &Context<'_>,
    attachment: &Attachment,
    budget: Budget,
) -> Result<()> {
    let Attachment { container_id, ifname, .. } = attachment;
    let _turn = match context.store.turn(container_id, budget.left() / 2).await {
        Err(error) if error.code() == Code::TRY_AGAIN => return Err(error),
        // Where the lock cannot be made, no ADD has it either.
        turn => turn.ok(),
    };
    let mut runner = context.runner(attachment);
    let Some(mut record) = context.store.load(container_id, ifname)? else {
        // The pod may be older than multus on this node, and then it holds an address of the cluster network.
        let sandbox = Sandbox { args: runner.args.clone(), ..Sandbox::default() };
        let guessed = Record::new(container_id, sandbox, guess(context, ifname).await);
        return undo(&runner, guessed, Some(budget)).await;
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
    undo(&runner, record, Some(budget)).await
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
