//! Hot-plug: giving a running pod the networks that its annotation names now.
//!
//! The annotation is compared with the record, and the record with `network-status`. So a change
//! that was missed, one that was cut short and one that is repeated are all the same case.

use ferrule_cni::{Error, IfName};

use super::context::Context;
use super::running::Running;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::events::Events;
use crate::plan::{Change, is_removable, plug};
use crate::pod::Pod;
use crate::publish::{announce, republish};
use crate::selection::{self, NETWORKS_ANNOTATION, Selection};

const FAILED_ADDING: &str = "FailedAddingInterface";
const FAILED_REMOVING: &str = "FailedRemovingInterface";

pub(super) async fn follow(context: &Context<'_>) -> Result<()> {
    let Context { request, config, store, log, .. } = context;
    // A pod whose sandbox was made anew may still have the record of the old one.
    for record in store.records()?.into_iter().filter(|record| record.is_of_pod(&request.args)) {
        let Some(sandbox) = Running::hold(context, &record.container_id, None).await? else {
            continue;
        };
        // Only now, since an ADD that had the turn has just written the pod's status.
        let Some(pod) = Pod::of_sandbox(config, &request.args).await? else { continue };
        let mut edit = Edit { context, sandbox, pod, events: Events::default() };
        let outcome = edit.apply().await;
        edit.events.send(Some(&edit.pod), log).await;
        outcome?;
    }
    Ok(())
}

struct Edit<'a> {
    context: &'a Context<'a>,
    sandbox: Running<'a>,
    pod: Pod,
    events: Events,
}

impl Edit<'_> {
    /// Additions come first, because they can be taken back and a removal cannot.
    async fn apply(&mut self) -> Result<()> {
        let cleared = self.clear_unfinished().await;
        cleared.inspect_err(|error| self.events.failure(FAILED_REMOVING, error))?;
        let change =
            self.change().inspect_err(|error| self.events.failure(FAILED_ADDING, error))?;
        for ifname in &change.edited {
            let fix = "remove the entry, and then add it again";
            let message =
                format_args!("{ifname} keeps its MAC and addresses; to change them, {fix}");
            self.events.warn("IgnoredRequest", message);
        }
        if !change.add.is_empty() {
            let added = self.add(&change.add).await;
            added.inspect_err(|error| self.events.failure(FAILED_ADDING, error))?;
        }
        if change.add.is_empty() || !change.remove.is_empty() {
            let removed = self.remove(&change.remove).await;
            removed.inspect_err(|error| self.events.failure(FAILED_REMOVING, error))?;
        }
        Ok(())
    }

    /// Undoes what a plug that was killed, or that could not be taken back, has left.
    async fn clear_unfinished(&mut self) -> Result<()> {
        let (inputs, all) = (self.context.inputs(Some(&self.pod)), &self.sandbox.record.delegates);
        let is_unfinished = |it: &&Delegate| !it.is_attached() && is_removable(inputs, all, it);
        let ifnames: Vec<_> =
            all.iter().filter(is_unfinished).map(|it| it.ifname.clone()).collect();
        self.sandbox.unplug(&ifnames).await
    }

    fn change(&mut self) -> Result<Change> {
        let (pod, Running { record, links, .. }) = (&self.pod.object, &self.sandbox);
        let text = pod.annotation(NETWORKS_ANNOTATION).unwrap_or_default();
        let (selections, misspelt) = selection::parse(text, pod.namespace())
            .map_err(|error| error.context(format_args!("annotation {NETWORKS_ANNOTATION}")))?;
        let is_link = |name: &IfName| links.link_by_name(name.as_str()).is_ok();
        let inputs = self.context.inputs(Some(&self.pod));
        let change = Change::between(inputs, &record.delegates, selections, is_link);
        for key in misspelt.iter().filter(|_| !change.add.is_empty()) {
            self.events
                .warn("IgnoredRequest", format_args!("annotation {NETWORKS_ANNOTATION}: {key}"));
        }
        Ok(change)
    }

    async fn add(&mut self, selections: &[Selection]) -> Result<()> {
        let inputs = self.context.inputs(Some(&self.pod));
        let steps =
            plug::selected(inputs, &self.sandbox.record, selections, &mut self.events).await?;
        let results = self.sandbox.plug(&steps, &mut self.events).await?;
        if let Err(cause) = self.republish().await {
            return Err(self.sandbox.take_back(&steps, cause).await);
        }
        announce(&steps, &results, &mut self.events);
        Ok(())
    }

    async fn remove(&mut self, ifnames: &[IfName]) -> Result<()> {
        let before = self.sandbox.record.delegates.clone();
        let removed = self.sandbox.unplug(ifnames).await;
        for Delegate { name, ifname, .. } in &before {
            if self.sandbox.record.delegates.iter().all(|left| left.ifname != *ifname) {
                self.events.removed_interface(format!("Remove {ifname} from {name}"));
            }
        }
        let published = self.republish().await;
        Error::all(removed.err().into_iter().chain(published.err()))
    }

    async fn republish(&mut self) -> Result<()> {
        let Context { config, request, .. } = self.context;
        // As it is now: the plugins have taken their time, and an earlier write may be ours.
        let Some(pod) = Pod::of_sandbox(config, &request.args).await? else { return Ok(()) };
        let Running { record, runner, links, .. } = &self.sandbox;
        republish(&pod, runner, record, config.auxiliary_chain.as_ref(), links).await
    }
}
