//! Reading NetworkAttachmentDefinitions. A tenant chooses how many, and how large.

use std::collections::BTreeMap;

use ferrule_cni::Error;
use ferrule_json::Object;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::disk;
use super::inputs::Inputs;
use super::wanted::Wanted;
use crate::error::{Result, invalid};
use crate::events::Events;
use crate::selection::Selection;

const READS_AT_ONCE: usize = 4;
/// For all of a pod's configs together, as they lie in memory. ADD holds several copies of each.
const MAX_WEIGHT: usize = 4 << 20;
/// What a JSON value takes in memory, besides its text.
const VALUE_WEIGHT: usize = 100;
/// What an array or an object takes besides.
const CONTAINER_WEIGHT: usize = 300;

/// One entry for each selection. Each definition is read once, however often it is named.
pub(super) async fn read_all(
    inputs: Inputs<'_>,
    selections: &[&Selection],
) -> Result<Vec<Option<Wanted>>> {
    let mut places = BTreeMap::<_, Vec<usize>>::new();
    for (index, selection) in selections.iter().enumerate() {
        places.entry(selection.to_string()).or_default().push(index);
    }
    let mut reads = stream::iter(places.values())
        .map(async |places| (read(inputs, selections[places[0]]).await, places))
        .buffered(READS_AT_ONCE);
    let (mut all, mut total) = (vec![None; selections.len()], 0);
    while let Some((definition, places)) = reads.next().await {
        let Some(definition) = definition? else { continue };
        let size = definition.network.plugins.iter().map(weight_of).sum::<usize>();
        for &index in places {
            let selection = selections[index];
            total += size + definition.network.plugins.len() * weight_of(&selection.cni_args);
            if total > MAX_WEIGHT {
                return Err(invalid(format_args!(
                    "with {selection}, the pod's networks pass the limit of {} MiB for all their \
                     configs; name fewer or smaller ones",
                    MAX_WEIGHT >> 20
                )));
            }
            all[index] = Some(Wanted { selection: selection.clone(), ..definition.clone() });
        }
    }
    Ok(all)
}

fn weight(value: &Value) -> usize {
    VALUE_WEIGHT
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => CONTAINER_WEIGHT + items.iter().map(weight).sum::<usize>(),
            Value::Object(object) => CONTAINER_WEIGHT + weight_of(object),
            _ => 0,
        }
}

fn weight_of(object: &Object) -> usize {
    object.iter().map(|(key, value)| key.len() + weight(value)).sum()
}

/// The network of a NetworkAttachmentDefinition, if there is one of that name.
pub(super) async fn read(inputs: Inputs<'_>, selection: &Selection) -> Result<Option<Wanted>> {
    let Some(api) = inputs.api else { return Ok(None) };
    let Selection { name, namespace, .. } = selection;
    let failed =
        |error: Error| error.context(format_args!("network-attachment-definition {selection}"));
    let read = api.retry(async |client| client.definition(namespace, name).await).await;
    let Some(definition) = read.map_err(|error| failed(error.into()))? else { return Ok(None) };
    let network = match definition.network() {
        Ok(Some(network)) => Ok(network),
        Ok(None) => disk::by_name(inputs.config.conf_dir(), name)
            .map_err(|error| error.context("it has no spec.config")),
        Err(error) => Err(error.context("spec.config")),
    };
    let wanted = Wanted::new(network.map_err(failed)?);
    Ok(Some(Wanted { selection: selection.clone(), resource: definition.resource, ..wanted }))
}

/// What was read for one of the pod's selections, which must exist.
pub(super) async fn require(
    inputs: Inputs<'_>,
    selection: &Selection,
    definition: Option<Wanted>,
    events: &mut Events,
) -> Result<Wanted> {
    if let Some(wanted) = definition {
        return Ok(wanted);
    }
    let error = explain_missing(inputs, selection).await;
    events.warn("NoNetworkFound", &error);
    Err(error)
}

/// The error for a pod's missing definition, with the fix if the pod could use one of that name elsewhere.
async fn explain_missing(inputs: Inputs<'_>, selection: &Selection) -> Error {
    let (error, name) = (missing(selection), &selection.name);
    let Some(api) = inputs.api else { return error };
    let found = api.retry_optional(async |client| client.namespaces_defining(name).await).await;
    // Isolation also keeps a tenant from learning what others have.
    match found.into_iter().flatten().find(|namespace| inputs.check_isolation(namespace).is_ok()) {
        Some(namespace) => {
            error.and(format_args!("it is in {namespace}, so write {namespace}/{name}"))
        }
        None => error,
    }
}

/// Upstream's words, which people search for.
pub(super) fn missing(Selection { name, namespace, .. }: &Selection) -> Error {
    invalid(format_args!(
        "cannot find a network-attachment-definition ({name}) in namespace ({namespace})"
    ))
}
