//! GC: undo the dead sandboxes, then let each network's plugins collect what we have no record of.

use std::collections::BTreeSet;
use std::time::Duration;

use ferrule_cni::liveness::{Evidence, Progress, Runtime};
use ferrule_cni::{Code, Error, Network, ValidAttachment, Verb};

use super::context::Context;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::plan::Wanted;
use crate::state::Record;

pub(super) async fn gc(context: &Context<'_>, valid: &[ValidAttachment]) -> Result<()> {
    let Context { config, store, log, .. } = context;
    let _keeps_add_out = store.lock_for_gc()?;
    let records = store.records()?;

    let mut errors = Vec::new();
    let common = context.common_networks(config.api_timeout()).await.unwrap_or_else(|error| {
        errors.push(error);
        Vec::new()
    });
    let networks = networks_to_collect(common, &records);

    let is_dead = |record: &Record| evidence(context, record, valid).verdict().is_dead();
    let (dead, live): (Vec<_>, Vec<_>) = records.into_iter().partition(is_dead);
    for record in dead {
        let container = record.container_id.clone();
        log.info(format_args!("GC releases sandbox {container}"));
        if let Err(error) = release(context, record).await {
            errors.push(error.context(format_args!("sandbox {container}")));
        }
    }

    if let Some(Record { container_id, .. }) = live.iter().find(|record| record.damaged) {
        let message = format_args!(
            "the record of live sandbox {container_id} is damaged, so GC is not passed on"
        );
        errors.push(Error::new(Code::IO, message));
        return Error::all(errors);
    }
    for network in networks {
        let in_use = in_use(&network, &live, valid);
        if let Err(error) = network.gc(&context.network_call(), &in_use).await {
            let name = network.name.as_ref().map_or("", |name| name.as_str());
            errors.push(error.context(format_args!("network {name:?}")));
        }
    }
    Error::all(errors)
}

/// A sandbox that a DEL is at work on is left to that.
async fn release(context: &Context<'_>, Record { container_id, .. }: Record) -> Result<()> {
    let _turn = context.store.turn(&container_id, Duration::ZERO).await?;
    let Some(record) = context.store.reload(&container_id)? else { return Ok(()) };
    context.release(record).await
}

/// The runtime lists each sandbox once, by its first interface, and only for the config that it
/// names. So its list says nothing of another config's sandbox, and upstream's records name none.
fn evidence(context: &Context<'_>, record: &Record, valid: &[ValidAttachment]) -> Evidence {
    let (request, known) = (context.request, context.store.evidence(record));
    let is_listed = valid.iter().any(|valid| valid.container_id == record.container_id);
    let is_ours = record.sandbox.owner.is_some() && record.sandbox.owner == request.name;
    let runtime = match (is_listed, is_ours) {
        (true, _) => Runtime::Listed,
        (false, true) => Runtime::Ended,
        (false, false) => known.runtime,
    };
    let progress =
        if record.delegates.is_empty() { Progress::Detached } else { Progress::Attached };
    Evidence { runtime, progress, ..known }
}

/// Each network that takes GC, once: those of the config, and those that any record names.
fn networks_to_collect(common: Vec<Wanted>, records: &[Record]) -> Vec<Network> {
    let recorded = records.iter().flat_map(|record| &record.delegates).map(without_pod);
    let mut networks = Vec::new();
    for network in common.into_iter().map(|wanted| wanted.network).chain(recorded) {
        if network.takes(Verb::Gc) && !networks.contains(&network) {
            networks.push(network);
        }
    }
    networks
}

/// Plugins key their state by the config's name, so all definitions that share one count together.
/// The runtime's own list is kept too: a sandbox older than multus has no record.
fn in_use(network: &Network, live: &[Record], valid: &[ValidAttachment]) -> Vec<ValidAttachment> {
    let mut all = BTreeSet::from_iter(valid.iter().cloned());
    for Record { container_id, delegates, .. } in live {
        for delegate in delegates.iter().filter(|delegate| delegate.network.name == network.name) {
            all.insert(ValidAttachment {
                container_id: container_id.clone(),
                ifname: delegate.ifname.clone(),
            });
        }
    }
    all.into_iter().collect()
}

/// The delegate's config without what was put in for its pod, so that each network is called once.
fn without_pod(delegate: &Delegate) -> Network {
    let mut network = delegate.network.clone();
    for plugin in &mut network.plugins {
        ferrule_json::remove(plugin, "args");
        if delegate.device.is_some() {
            ferrule_json::remove(plugin, "deviceID");
            ferrule_json::remove(plugin, "pciBusID");
        }
    }
    network
}
