//! Where addresses come from: a pool in this process, or another plugin.

use std::net::IpAddr;
use std::time::Duration;

use ferrule_cni::{AddResult, Args, Attachment, Call, Code, Error, Request, Verb, find_plugin};
use ferrule_ipam::{Pool, Store};
use serde::Deserialize;

use crate::context::Node;
use crate::store::record::{self, Delegate, IpamType, Record, Stage};

/// The runtimes give a whole sandbox four minutes, and a DHCP client needs a few retries.
pub(crate) const PLUGIN_DEADLINE: Duration = Duration::from_secs(120);

pub(crate) enum Ipam {
    /// Layer 2 only.
    None,
    Builtin(Box<Pool>),
    External(String),
}

/// The request's `ipam.type`, or empty.
pub(crate) fn kind(request: &Request) -> Result<String, Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Keys {
        ipam: IpamType,
    }
    Ok(ferrule_json::from_value::<Keys>(&request.config)?.ipam.kind.trim().to_owned())
}

pub(crate) fn is_external(kind: &str) -> bool {
    !kind.is_empty() && !ferrule_ipam::serves(kind)
}

impl Ipam {
    /// Finds every fault that can be found before anything is changed.
    pub(crate) fn read(node: &Node, request: &Request) -> Result<Self, Error> {
        let kind = kind(request)?;
        if kind.is_empty() {
            return Ok(Self::None);
        }
        if is_external(&kind) {
            find_plugin(&kind, &request.path).map_err(|error| error.context("ipam"))?;
            return Ok(Self::External(kind));
        }
        let pool = Pool::new(request, &node.state.node_name_file())?;
        pool.near_misses().iter().for_each(|key| node.log.warning(key));
        Ok(Self::Builtin(Box::new(pool)))
    }
}

/// Passes the request on to the IPAM plugin `kind`.
pub(crate) async fn forward(
    verb: Verb,
    kind: &str,
    request: &Request,
    attachment: Option<&Attachment>,
) -> Result<Vec<u8>, Error> {
    let call =
        Call { attachment, args: &request.args, path: &request.path, timeout: PLUGIN_DEADLINE };
    call.run(verb, kind, &request.config).await.map_err(|error| error.context("ipam"))
}

pub(crate) async fn lease_externally(
    kind: &str,
    request: &Request,
    attachment: &Attachment,
) -> Result<AddResult, Error> {
    let output = forward(Verb::Add, kind, request, Some(attachment)).await?;
    let result = AddResult::from_slice(&output)
        .map_err(|error| error.context(format_args!("ipam: {kind}")))?;
    if result.ips.is_empty() {
        return Err(Error::new(Code::INTERNAL, format_args!("ipam: {kind} returned no address")));
    }
    Ok(result)
}

/// The call being served, if it is about the record's network. Go's records hold no IPAM config.
fn own_network<'a>(node: &Node<'a>, record: &Record) -> Option<&'a Request> {
    node.request.filter(|request| request.name == record.name)
}

/// The store that has the record's leases, if they are ours to manage.
pub(crate) fn store(node: &Node, record: &Record) -> Option<Store> {
    match &record.ferrule {
        Some(ours) => ours.store.as_ref().map(Store::new),
        None if !ferrule_ipam::serves(&record.ipam.kind) => None,
        None => Some(
            own_network(node, record)
                .map_or_else(|| Store::of_network(None, record.name.as_ref()), Store::of_request),
        ),
    }
}

/// The record's addresses. Where it does not list them, the store is searched.
pub(crate) fn addresses(node: &Node, record: &Record) -> Result<Vec<IpAddr>, Error> {
    if let Some(result) = record.result() {
        return Ok(result.ips.iter().map(|ip| ip.address.addr()).collect());
    }
    let owner = record.attachment().as_ref().map(record::owner);
    let leases = store(node, record).map(|store| store.leases()).transpose()?.unwrap_or_default();
    Ok(leases
        .iter()
        .filter(|lease| Some(&lease.owner) == owner.as_ref())
        .map(|lease| lease.address)
        .collect())
}

pub(crate) fn release_builtin(
    node: &Node,
    record: &Record,
    attachment: &Attachment,
) -> Result<(), Error> {
    let Some(store) = store(node, record) else { return Ok(()) };
    let owner = record::owner(attachment);
    match record.result() {
        Some(_) => store.release(&owner, &addresses(node, record)?),
        None => store.release_all(&owner),
    }
}

/// Sends DEL with what ADD was sent, since the network's definition may have changed or gone.
pub(crate) async fn release_external(
    node: &Node<'_>,
    record: &Record,
    attachment: &Attachment,
    timeout: Duration,
) -> Result<(), Error> {
    let kind = &record.ipam.kind;
    let delegate = match (&record.ferrule, own_network(node, record)) {
        _ if !is_external(kind) => None,
        (Some(ours), _) => ours.delegate.clone(),
        (None, Some(request)) => Some(stand_in(node, request, record)),
        (None, None) => {
            let message = format_args!(
                "ipam: the Go plugin recorded no config for {kind}, so only DEL can release the address"
            );
            return Err(Error::new(Code::TRY_AGAIN, message));
        }
    };
    let Some(Delegate { config, args, path, stage }) =
        delegate.filter(|delegate| delegate.stage != Stage::Planned)
    else {
        return Ok(());
    };
    let mut path = [node.cni_path, &path].concat();
    path.dedup();
    let call = Call { attachment: Some(attachment), args: &args, path: &path, timeout };
    match call.run(Verb::Del, kind, &config).await.map_err(|error| error.context("ipam")) {
        // A plugin that refused ADD often refuses DEL for the same reason, such as a bad
        // config. A record kept for that would block the pod's deletion.
        Err(error) if stage == Stage::Refused && error.code() != Code::TRY_AGAIN => {
            node.log.warning(error);
            Ok(())
        }
        released => released.map(drop),
    }
}

/// The call being served, in place of the one that Go did not record. If it is about another
/// attachment, all that names that one is left out, or the plugin might free the wrong address.
fn stand_in(node: &Node, request: &Request, record: &Record) -> Delegate {
    let (mut config, mut args) = (request.config.clone(), request.args.clone());
    let is_own = node
        .attachment
        .is_some_and(|own| record::file_name(&own.container_id, &own.ifname) == record.file);
    if !is_own && let Some(config) = config.as_object_mut() {
        args = Args::default();
        for key in ["args", "runtimeConfig", "prevResult", "deviceID", "pciBusID"] {
            ferrule_json::remove(config, key);
        }
        config.extend(record.device_id.map(|id| ("deviceID".to_owned(), id.to_string().into())));
    }
    Delegate { config, args, path: Vec::new(), stage: Stage::Leased }
}
