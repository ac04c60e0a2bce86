//! The dialect of multus 1.2, active only for a config in which a delegate has `masterplugin`.
//!
//! A pod lists `Network` objects in its `networks` annotation, and they replace the config's
//! delegates. Interfaces after the first count from `net0`.

use ferrule_cni::{Network, NetworkName};
use ferrule_json::Object;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;

use crate::config::Config;
use crate::plan::{Planner, Wanted};
use crate::selection::{Selection, parse_networks};
use crate::{Result, invalid};

const ANNOTATION: &str = "networks";
/// Every `Network` is in this namespace, whichever the pod is in.
const NAMESPACE: &str = "default";

#[derive(Deserialize)]
struct NetworkObject {
    #[serde(default)]
    plugin: String,
    #[serde(default)]
    args: String,
}

pub(crate) fn is_active(config: &Config) -> bool {
    config.cluster_network.is_none() && config.delegates.iter().any(is_master)
}

fn is_master(delegate: &Value) -> bool {
    let flag =
        delegate.as_object().and_then(|delegate| ferrule_json::get(delegate, "masterplugin"));
    flag.is_some_and(|flag| ferrule_json::from_value(flag) == Ok(true))
}

/// What takes the place of the config's delegates, the cluster network first.
pub(crate) async fn delegates(planner: &Planner<'_>) -> Result<Vec<Wanted>> {
    let annotation = planner.pod.and_then(|pod| pod.annotation(ANNOTATION)).unwrap_or_default();
    let selections = parse_networks(annotation, NAMESPACE)
        .map_err(|error| error.context("annotation networks"))?;
    let mut all = if selections.is_empty() {
        configured(planner)?
    } else {
        try_join_all(selections.iter().map(|selection| selected(planner, &selection.name))).await?
    };
    // Plugins now insist on a name. Those without one shared a lease store then, and must still:
    // the config's flannel and a `Network`'s flannel hand out the same subnet.
    let shared: NetworkName =
        planner.call.request.name.clone().map_or("multus".parse(), Ok).map_err(invalid)?;
    for wanted in &mut all {
        wanted.network.name.get_or_insert_with(|| shared.clone());
    }
    for (index, wanted) in all.iter_mut().skip(1).enumerate() {
        wanted.selection.interface = Some(format!("net{index}").parse().map_err(invalid)?);
    }
    Ok(all)
}

fn configured(planner: &Planner<'_>) -> Result<Vec<Wanted>> {
    let (masters, others): (Vec<_>, Vec<_>) = planner
        .call
        .config
        .delegates
        .iter()
        .enumerate()
        .partition(|(_, delegate)| is_master(delegate));
    if masters.len() > 1 {
        return Err(invalid("only one delegate can have \"masterplugin\""));
    }
    masters.into_iter().chain(others).map(Wanted::inline).collect()
}

async fn selected(planner: &Planner<'_>, name: &str) -> Result<Wanted> {
    let selection = Selection::of(NAMESPACE, name);
    let read = async {
        planner.check_isolation(NAMESPACE)?;
        let collection = format!("/apis/kubernetes.com/v1/namespaces/{NAMESPACE}/networks");
        let object = planner.get::<NetworkObject>(&collection, name).await?;
        object
            .ok_or_else(|| invalid("not found; create it, and the networks.kubernetes.com CRD"))?
            .config()
    };
    let network = read.await.map_err(|error| error.context(format_args!("Network {selection}")))?;
    Ok(Wanted { selection, ..Wanted::new(network) })
}

impl NetworkObject {
    fn config(&self) -> Result<Network> {
        let args = ferrule_json::from_slice::<Vec<Object>>(self.args.as_bytes());
        let args = args.map_err(|error| invalid(error).context("args"))?;
        let [mut config] =
            args.try_into().map_err(|_| invalid("args: write a list of one object"))?;
        if self.plugin.is_empty() {
            return Err(invalid("\"plugin\" is required"));
        }
        ferrule_json::set(&mut config, "type", self.plugin.as_str());
        Network::from_json(&config.into())
    }
}
