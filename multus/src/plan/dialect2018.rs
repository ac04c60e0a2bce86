//! The dialect of multus 1.2, active only for a config in which a delegate has `masterplugin`.
//!
//! A pod lists `Network` objects in its `networks` annotation, and they replace the config's
//! delegates. Interfaces after the first count from `net0`.

use ferrule_cni::{Network, NetworkName};
use ferrule_json::Object;
use ferrule_k8s::Network2018;
use futures_util::future::try_join_all;
use serde_json::Value;

use super::inputs::Inputs;
use super::wanted::Wanted;
use crate::config::Config;
use crate::delegate::numbered_ifname;
use crate::error::{Result, invalid};
use crate::selection::{Selection, parse_networks};

const ANNOTATION: &str = "networks";
/// Every `Network` is in this namespace, whichever the pod is in.
const NAMESPACE: &str = "default";

pub(super) fn is_active(config: &Config) -> bool {
    config.delegates.iter().any(is_master)
}

fn is_master(delegate: &Value) -> bool {
    let flag =
        delegate.as_object().and_then(|delegate| ferrule_json::get(delegate, "masterplugin"));
    flag.is_some_and(|flag| ferrule_json::from_value(flag) == Ok(true))
}

/// What takes the place of the config's delegates, the cluster network first.
pub(super) async fn delegates(inputs: Inputs<'_>) -> Result<Vec<Wanted>> {
    let selections = selections(inputs)?;
    let mut all = if selections.is_empty() {
        configured(inputs.config)?
    } else {
        try_join_all(selections.iter().map(|selection| selected(inputs, &selection.name))).await?
    };
    // Plugins now insist on a name. Those without one shared a lease store then, and must still:
    // the config's flannel and a `Network`'s flannel hand out the same subnet.
    let shared: NetworkName =
        inputs.request.name.clone().map_or("multus".parse(), Ok).map_err(invalid)?;
    for wanted in &mut all {
        wanted.network.name.get_or_insert_with(|| shared.clone());
    }
    for (index, wanted) in all.iter_mut().skip(1).enumerate() {
        wanted.selection.interface = Some(numbered_ifname(index));
    }
    Ok(all)
}

pub(super) fn selections(inputs: Inputs<'_>) -> Result<Vec<Selection>> {
    parse_networks(inputs.annotation(ANNOTATION), NAMESPACE)
        .map_err(|error| error.context("annotation networks"))
}

fn configured(config: &Config) -> Result<Vec<Wanted>> {
    let (masters, others): (Vec<_>, Vec<_>) =
        config.delegates.iter().enumerate().partition(|(_, delegate)| is_master(delegate));
    if masters.len() > 1 {
        return Err(invalid("only one delegate can have \"masterplugin\""));
    }
    masters.into_iter().chain(others).map(Wanted::inline).collect()
}

async fn selected(inputs: Inputs<'_>, name: &str) -> Result<Wanted> {
    let selection = Selection::of(NAMESPACE, name);
    let network = read(inputs, name).await;
    let network = network.map_err(|error| error.context(format_args!("Network {selection}")))?;
    Ok(Wanted { selection, ..Wanted::new(network) })
}

async fn read(inputs: Inputs<'_>, name: &str) -> Result<Network> {
    inputs.check_isolation(NAMESPACE)?;
    let object = match inputs.api {
        Some(api) => api.retry(async |client| client.network_2018(NAMESPACE, name).await).await?,
        None => None,
    };
    let Some(Network2018 { plugin, args }) = object else {
        return Err(invalid("not found; create it, and the networks.kubernetes.com CRD"));
    };
    let args = ferrule_json::from_slice::<Vec<Object>>(args.as_bytes());
    let args = args.map_err(|error| invalid(error).context("args"))?;
    let [mut config] = args.try_into().map_err(|_| invalid("args: write a list of one object"))?;
    if plugin.is_empty() {
        return Err(invalid("\"plugin\" is required"));
    }
    ferrule_json::set(&mut config, "type", plugin);
    Network::from_json(&config.into())
}
