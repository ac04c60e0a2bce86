//! GC: undo the dead sandboxes, then let each network's plugins collect what we have no record of.

use std::collections::BTreeSet;

use ferrule_cni::{Code, Error, Network, ValidAttachment, Verb};

use super::Invocation;
use crate::{Delegate, Record, Result};

pub(super) async fn gc(call: &Invocation<'_>, valid: &[ValidAttachment]) -> Result<()> {
    let Invocation { store, config, request, log, .. } = call;
    let _lock = store.lock_for_gc()?;
    let records = store.records()?;

    let mut errors = Vec::new();
    let configured =
        call.configured(config.api_timeout()).await.map_err(|error| errors.push(error));
    let configured = configured.unwrap_or_default().into_iter().map(|wanted| wanted.network);
    let mut networks: Vec<Network> = Vec::new();
    for network in
        configured.chain(records.iter().flat_map(|record| &record.delegates).map(without_pod))
    {
        if network.takes(Verb::Gc) && !networks.contains(&network) {
            networks.push(network);
        }
    }

    // The runtime lists each sandbox once, by its first interface, and only for the config that it
    // names. Upstream's records do not name theirs. A namespace can outlive its path, so of another
    // config's sandboxes only those of an earlier boot are proven dead.
    let (dead, live): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| {
        let is_ours = record.sandbox.owner.is_some() && record.sandbox.owner == request.name;
        valid.iter().all(|valid| valid.container_id != record.container_id)
            && (is_ours || record.is_from_earlier_boot() || record.delegates.is_empty())
    });
    for record in dead {
        let container = record.container_id.clone();
        log.info(format_args!("GC releases sandbox {container}"));
        let released = store.release_dead(record, &call.path, config.delegate_timeout(), log).await;
        errors
            .extend(released.err().map(|error| error.context(format_args!("sandbox {container}"))));
    }

    if let Some(Record { container_id, .. }) = live.iter().find(|record| record.damaged) {
        let message = format_args!(
            "the record of live sandbox {container_id} is damaged, so GC is not passed on"
        );
        errors.push(Error::new(Code::IO, message));
        return Error::all(errors);
    }
    for network in networks {
        let collected = network.gc(&call.network_call(), &in_use(&network, &live, valid)).await;
        let name = network.name.as_ref().map_or("", |name| name.as_str());
        errors.extend(collected.err().map(|error| error.context(format_args!("network {name:?}"))));
    }
    Error::all(errors)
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
