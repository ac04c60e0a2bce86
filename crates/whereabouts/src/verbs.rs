//! ADD, DEL, CHECK, GC and STATUS.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ferrule_cni::log::Log;
use ferrule_cni::{AddResult, Attachment, Code, Error, Request, ValidAttachment, files};
use serde_json::Value;

use crate::api::{Api, PODS, POOLS, Patience};
use crate::config::{Config, NODE_NAME_FILE};
use crate::objects::{Owner, Pool, PoolId, now, pool_name};
use crate::range::invalid;
use crate::record::{Record, Search, Stage, Store, key_of};
use crate::release::{DOUBT, finish, give_back, look_up};
use crate::take::{Taker, choose};
use crate::{reclaim, slices};

/// Half of what `multus` and `sriov` give a plugin.
const ADD_TIMEOUT: Duration = Duration::from_secs(60);
/// For what can be left to the agent, or left undone.
const BRIEFLY: Duration = Duration::from_secs(2);
/// Less than the minute that CRI-O gives DEL.
const TURN_TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) async fn add(
    store: Store<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<AddResult, Error> {
    let config = Config::read(request)?;
    let log = config.open_log(subject(attachment));
    config.warnings.iter().for_each(|warning| log.config_warning(format_args!("ipam: {warning}")));
    if config.ranges.is_empty() {
        return Ok(config.result(Vec::new()));
    }
    let added = take_all(store, &config, request, attachment).await;
    let addresses = added.inspect_err(|error| log.error(error))?;
    log.debug(format_args!("took {addresses:?}"));
    Ok(config.result(addresses))
}

/// One address of each range, or none at all.
async fn take_all(
    store: Store<'_>,
    config: &Config,
    request: &Request,
    attachment: &Attachment,
) -> Result<Vec<IpAddr>, Error> {
    let _turn = store.turn(&key_of(attachment), TURN_TIMEOUT).await?;
    let api = Api::new(config.kubeconfig()?, None, ADD_TIMEOUT, Patience::Retry)?;
    let mut record = new_record(config, request, attachment, api.namespace.clone())?;
    let earlier = store.load(&record.key())?.unwrap_or_default();
    // A repeated ADD that fails must not take the addresses from a pod that is using them.
    let is_repeat = earlier.stage == Stage::Attached && earlier.boot_id == record.boot_id;
    record.stage = if is_repeat { Stage::Attached } else { Stage::Adding };
    record.claims = earlier.claims;
    record.in_doubt_until = (now() + ADD_TIMEOUT + DOUBT).as_secs();
    if config.is_sticky {
        record.stateful_set = stateful_set(&api, &record.owner).await?;
    }

    let (node, sleep_for_race) = (config.node_name(), config.sleep_for_race);
    let mut taker =
        Taker { api: &api, store, record: &mut record, node, sleep_for_race, held: Vec::new() };
    let taken = take_each(&mut taker, config, request).await;
    let held = taker.held;
    let doubt = if api.unanswered() > 0 { (now() + DOUBT).as_secs() } else { 0 };
    record.in_doubt_until = earlier.in_doubt_until.max(doubt);
    let api = api.briefly(BRIEFLY);
    if taken.is_err() && !is_repeat {
        // What this cannot give back, DEL or the agent will.
        let _ = store.save(&record);
        let _ = finish(&api, store, record).await;
        return taken;
    }
    for stray in record.claims.iter().filter(|claim| !is_repeat && !held.contains(claim)) {
        let _ = give_back(&api, Some(store), stray, &record.owner, false).await;
    }
    store.save(&Record { stage: Stage::Attached, ..record })?;
    taken
}

async fn take_each(
    taker: &mut Taker<'_>,
    config: &Config,
    request: &Request,
) -> Result<Vec<IpAddr>, Error> {
    let mut addresses = Vec::new();
    for range in &config.ranges {
        addresses.push(match config.slice_length.filter(|_| addresses.is_empty()) {
            None => taker.take(&config.pool("", range.subnet), range).await?,
            Some(length) => {
                let node = taker.node.clone().ok_or_else(|| {
                    invalid(format_args!("node_slice_size needs the node's name in the file {NODE_NAME_FILE}, beside the flat file"))
                })?;
                let own_name = request.name.as_ref().map(ToString::to_string).unwrap_or_default();
                let name = if config.network_name.is_empty() { &own_name } else { &config.network_name };
                let slice = slices::claim(taker.api, name, range, length, &node).await?;
                taker.take(&config.pool(&node, slice), &range.slice(slice)).await?
            }
        });
    }
    Ok(addresses)
}

async fn stateful_set(api: &Api, owner: &Owner) -> Result<Option<String>, Error> {
    let Some((namespace, name)) = owner.podref.split_once('/').filter(|(_, name)| !name.is_empty())
    else {
        return Ok(None);
    };
    let pod = api.get_in::<Value>(namespace, PODS, name).await?.unwrap_or_default();
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    Ok(owners
        .find(|it| it["kind"] == "StatefulSet")
        .and_then(|it| it["name"].as_str())
        .map(Into::into))
}

/// Succeeds once the end is on the disk, whether or not the API server can be told now.
pub(crate) async fn del(
    store: Store<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<(), Error> {
    let _turn = store.turn(&key_of(attachment), TURN_TIMEOUT).await?;
    let config = Config::read(request);
    let log =
        config.as_ref().map_or_else(|_| Log::off(), |config| config.open_log(subject(attachment)));
    let record = match store.load(&key_of(attachment))? {
        Some(record) => record,
        // With a config that ADD refuses too, there is nothing to look for.
        None => match config
            .ok()
            .filter(|config| config.kubeconfig().is_ok() && !config.ranges.is_empty())
        {
            Some(config) => unrecorded(&config, request, attachment)?,
            None => return Ok(()),
        },
    };
    let record = Record { stage: Stage::Ended, ..record };
    // On a full disk the release must still be tried.
    let saved = store.save(&record);
    match async { finish(&reclaim::connect(&record, BRIEFLY)?, store, record).await }.await {
        Err(error) if saved.is_ok() => {
            log.warning(format_args!("the release is left to the node's agent: {error}"));
            Ok(())
        }
        finished => finished,
    }
}

/// Fails only if the cluster says that an address is not the attachment's.
pub(crate) async fn check(
    store: Store<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<(), Error> {
    let config = Config::read(request)?;
    if config.ranges.is_empty() {
        return Ok(());
    }
    let mut record = store
        .load(&key_of(attachment))?
        .map_or_else(|| unrecorded(&config, request, attachment), Ok)?;
    let api = reclaim::connect(&record, BRIEFLY)?;
    let held = async {
        if let Some(search) = record.search.take() {
            look_up(&api, &search, &mut record).await?;
        }
        let mut held = Vec::new();
        for claim in &record.claims {
            let pool = api.get::<Pool>(POOLS, &claim.pool).await?;
            let is_own = |pool: &Pool| {
                pool.spec
                    .allocations
                    .get(&claim.offset)
                    .is_some_and(|it| it.is_same_attachment(&record.owner))
            };
            held.extend(pool.filter(is_own).and_then(|pool| pool.address(&claim.offset)));
        }
        Ok::<_, Error>(held)
    };
    let log = config.open_log(subject(attachment));
    let Ok(held) =
        held.await.inspect_err(|error| log.warning(format_args!("not checked: {error}")))
    else {
        return Ok(());
    };
    let given = request.prev_result()?.unwrap_or_default().ips;
    for range in &config.ranges {
        let mut given =
            given.iter().map(|ip| ip.address.addr()).filter(|it| range.has(*it)).peekable();
        let is_held = if given.peek().is_some() {
            given.any(|it| held.contains(&it))
        } else {
            held.iter().any(|it| range.has(*it))
        };
        if !is_held {
            let message = format_args!(
                "the IPPool of {} does not have this pod's address, so another pod could get it; delete the pod",
                range.subnet
            );
            return Err(Error::new(Code::INTERNAL, message));
        }
    }
    Ok(())
}

pub(crate) async fn gc(
    store: Store<'_>,
    request: &Request,
    valid: &[ValidAttachment],
) -> Result<(), Error> {
    for key in store.keys() {
        let Ok(_turn) = store.turn(&key, Duration::ZERO).await else { continue };
        let Some(record) = store
            .load(&key)?
            .filter(|it| it.network == request.name && it.stage == Stage::Attached)
        else {
            continue;
        };
        // A runtime knows only a pod's first interface.
        if valid.iter().all(|valid| valid.container_id.as_str() != record.owner.id) {
            store.save(&Record { stage: Stage::Ended, ..record })?;
        }
    }
    reclaim::own_dead(store, None).await
}

pub(crate) async fn status(store: Store<'_>, request: &Request) -> Result<(), Error> {
    let config = Config::read(request)?;
    let ready = async {
        files::check_writable(store.0)?;
        let api = Api::new(config.kubeconfig()?, None, BRIEFLY, Patience::Once)?;
        for (at, range) in config.ranges.iter().enumerate() {
            let pool = if at == 0 && config.slice_length.is_some() {
                None
            } else {
                api.get::<Pool>(POOLS, &config.pool("", range.subnet).name).await?
            };
            match pool {
                Some(pool)
                    if choose(range, &pool, &BTreeSet::new()).is_none()
                        && reclaim::owed(store) == 0 =>
                {
                    return Err(invalid(format_args!(
                        "all addresses of {} are taken",
                        range.subnet
                    )));
                }
                Some(_) => {}
                // Only a list tells a pool that is yet to be made from a missing CRD.
                None => drop(api.list::<serde::de::IgnoredAny>(POOLS).await?),
            }
        }
        Ok(())
    };
    ready.await.map_err(|error| Error::new(Code::NOT_AVAILABLE, error))
}

fn new_record(
    config: &Config,
    request: &Request,
    attachment: &Attachment,
    namespace: String,
) -> Result<Record, Error> {
    let [pods_namespace, name] =
        ["K8S_POD_NAMESPACE", "K8S_POD_NAME"].map(|key| request.args.get(key).unwrap_or_default());
    Ok(Record {
        owner: Owner {
            id: attachment.container_id.to_string(),
            podref: format!("{pods_namespace}/{name}"),
            ifname: attachment.ifname.to_string(),
        },
        network: request.name.clone(),
        kubeconfig: config.kubeconfig()?.into(),
        namespace,
        boot_id: files::boot_id()?,
        ..Record::default()
    })
}

/// Stands in for the record of an attachment that the Go plugin may have made.
fn unrecorded(
    config: &Config,
    request: &Request,
    attachment: &Attachment,
) -> Result<Record, Error> {
    let api = Api::new(config.kubeconfig()?, None, BRIEFLY, Patience::Once);
    let namespace = api.map(|api| api.namespace).unwrap_or_default();
    let slice = config.slice_length.and(config.node_name()).zip(config.ranges.first()).map(
        |(node, range)| {
            let PoolId { name, space } = config.pool(&node, range.subnet);
            let end = name.len() - pool_name("", "", range.subnet).len();
            PoolId { name: name[..end].into(), space }
        },
    );
    let pools = config.ranges.iter().map(|range| config.pool("", range.subnet)).collect();
    Ok(Record {
        search: Some(Search { pools, slice }),
        ..new_record(config, request, attachment, namespace)?
    })
}

fn subject(attachment: &Attachment) -> String {
    format!("whereabouts {:.13} {}", attachment.container_id.as_str(), attachment.ifname)
}
