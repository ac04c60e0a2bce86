//! Hot-plug: giving a running pod the networks that its annotation names now.
//!
//! The annotation is compared with the record, and the record with `network-status`. So a change
//! that was missed, one that was cut short and one that is repeated are all the same case.

use std::collections::BTreeSet;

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
    let mut sandboxes = Vec::new();
    for record in store.each_record()? {
        sandboxes.extend(
            Some(record?).filter(|it| it.is_of_pod(&request.args)).map(|it| it.container_id),
        );
    }
    for container in sandboxes {
        let Some(held) = Running::hold(context, &container, None).await.transpose() else {
            continue;
        };
        // Only now, since an ADD that had the turn has just written the pod's status.
        let Some(pod) = Pod::of_sandbox(config, &request.args).await? else { continue };
        let mut events = Events::default();
        let outcome = match held.inspect_err(|error| events.failure(FAILED_ADDING, error)) {
            Ok(sandbox) => Edit { context, sandbox, pod: &pod, events: &mut events }.apply().await,
            Err(error) => Err(error),
        };
        events.send(Some(&pod), log).await;
        outcome?;
    }
    Ok(())
}

struct Edit<'a> {
    context: &'a Context<'a>,
    sandbox: Running<'a>,
    pod: &'a Pod,
    events: &'a mut Events,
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
                format_args!("{ifname} keeps its MAC, addresses and device; to change them, {fix}");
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

    /// Undoes what a plug or an unplug has left that was killed, or that failed.
    async fn clear_unfinished(&mut self) -> Result<()> {
        let (inputs, all) = (self.context.inputs(Some(self.pod)), &self.sandbox.record.delegates);
        let is_unfinished = |it: &&Delegate| !it.is_attached() && is_removable(inputs, all, it);
        let ifnames: Vec<_> =
            all.iter().filter(is_unfinished).map(|it| it.ifname.clone()).collect();
        if ifnames.is_empty() { Ok(()) } else { self.remove(&ifnames).await }
    }

    fn change(&mut self) -> Result<Change> {
        let (pod, Running { record, links, .. }) = (&self.pod.object, &self.sandbox);
        let text = pod.annotation(NETWORKS_ANNOTATION).unwrap_or_default();
        let (selections, misspelt) = selection::parse(text, pod.namespace())
            .map_err(|error| error.context(format_args!("annotation {NETWORKS_ANNOTATION}")))?;
        let is_link = |name: &IfName| links.link_by_name(name.as_str()).is_ok();
        let inputs = self.context.inputs(Some(self.pod));
        let change = Change::between(inputs, &record.delegates, selections, is_link);
        for key in misspelt.iter().filter(|_| !change.add.is_empty()) {
            self.events
                .warn("IgnoredRequest", format_args!("annotation {NETWORKS_ANNOTATION}: {key}"));
        }
        Ok(change)
    }

    async fn add(&mut self, selections: &[Selection]) -> Result<()> {
        let inputs = self.context.inputs(Some(self.pod));
        let steps = plug::selected(inputs, &self.sandbox.record, selections, self.events).await?;
        let results = self.sandbox.plug(&steps, self.events).await?;
        if let Err(cause) = self.republish().await {
            return Err(self.sandbox.take_back(&steps, cause).await);
        }
        announce(&steps, &results, self.events);
        Ok(())
    }

    async fn remove(&mut self, ifnames: &[IfName]) -> Result<()> {
        let before = self.sandbox.record.delegates.clone();
        let routed = |sandbox: &Running<'_>| {
            let routes = sandbox.links.default_routes().unwrap_or_default();
            BTreeSet::from_iter(routes.into_iter().map(|route| route.destination))
        };
        let had_routes = routed(&self.sandbox);
        let removed = self.sandbox.unplug(ifnames).await;
        for lost in had_routes.difference(&routed(&self.sandbox)) {
            let message = format_args!(
                "the route to {lost} went with its network; recreate the pod to get another"
            );
            self.events.warn("NoDefaultRoute", message);
        }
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
