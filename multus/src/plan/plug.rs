//! The steps that add networks to a running pod.

use ferrule_cni::{IfName, Network};

use super::definitions;
use super::inputs::Inputs;
use super::step::{Step, make_all};
use super::wanted::{Wanted, ifnames};
use crate::error::{Result, invalid};
use crate::events::Events;
use crate::selection::Selection;
use crate::state::Record;

/// For entries of the pod's annotation, each of which has its interface set.
pub(crate) async fn selected(
    inputs: Inputs<'_>,
    record: &Record,
    selections: &[Selection],
    events: &mut Events,
) -> Result<Vec<Step>> {
    selections.iter().try_for_each(|selection| inputs.check_isolation(&selection.namespace))?;
    let read = definitions::read_all(inputs, &selections.iter().collect::<Vec<_>>()).await?;
    let mut all = Vec::new();
    for (selection, definition) in selections.iter().zip(read) {
        all.push(definitions::require(inputs, selection, definition, events).await?);
    }
    steps(inputs, record, all, events).await
}

/// For a config that no entry of the annotation stands for. `requests` has what is asked of it.
pub(crate) async fn given(
    inputs: Inputs<'_>,
    record: &Record,
    network: Network,
    requests: Selection,
    events: &mut Events,
) -> Result<Vec<Step>> {
    if inputs.config.namespace_isolation {
        return Err(invalid(
            "namespace isolation enabled: the pod's annotation must name the network and its interface",
        ));
    }
    steps(inputs, record, vec![Wanted { selection: requests, ..Wanted::new(network) }], events)
        .await
}

async fn steps(
    inputs: Inputs<'_>,
    record: &Record,
    mut all: Vec<Wanted>,
    events: &mut Events,
) -> Result<Vec<Step>> {
    let Some(primary) = record.delegates.first() else {
        return Err(invalid("the sandbox has no network"));
    };
    let ifnames = ifnames(&all, &primary.ifname)?;
    ifnames.iter().try_for_each(|name| check_free(record, name))?;
    for wanted in &mut all {
        // The routes that it replaced could not be put back when it is unplugged.
        if wanted.selection.default_route.take().is_some() {
            let message = "default-route applies only when a pod starts";
            events.warn("IgnoredRequest", format_args!("network {:?}: {message}", wanted.name()));
        }
    }
    make_all(inputs, &record.container_id, &record.delegates, all, ifnames, events).await
}

fn check_free(record: &Record, ifname: &IfName) -> Result<()> {
    match record.delegates.iter().find(|delegate| delegate.ifname == *ifname) {
        None => Ok(()),
        Some(holder) => Err(invalid(format_args!(
            "{holder} has that interface; choose another name, or remove that network in an edit of its own"
        ))),
    }
}
