//! Which networks a pod gets, and where each one's config comes from.

use std::path::Path;

use ferrule_cni::Error;
use ferrule_k8s::Pod;
use futures_util::future::try_join_all;

use super::claims::Claims;
use super::definitions::{self, missing};
use super::inputs::Inputs;
use super::wanted::Wanted;
use super::{dialect2018, disk};
use crate::error::{Result, invalid};
use crate::events::Events;
use crate::selection::{self, DEFAULT_NETWORK_ANNOTATION, NETWORKS_ANNOTATION, Selection};

/// The cluster network, the default networks, the annotation's, the claims' and the auxiliary chain.
pub(super) async fn for_pod(inputs: Inputs<'_>, events: &mut Events) -> Result<Vec<Wanted>> {
    let home = inputs.config.multus_namespace();
    let replacement = selected(inputs, DEFAULT_NETWORK_ANNOTATION, home, events)?;
    if replacement.len() > 1 {
        let message =
            format_args!("annotation {DEFAULT_NETWORK_ANNOTATION}: name only one network");
        return Err(invalid(message));
    }
    let home = inputs.pod.map_or("", Pod::namespace);
    let mut further = selected(inputs, NETWORKS_ANNOTATION, home, events)?;

    let (claimed, resources): (Vec<_>, Vec<_>) =
        Claims::of(inputs)?.selections(&mut further)?.into_iter().unzip();
    for selection in &claimed {
        inputs
            .check_isolation(&selection.namespace)
            .map_err(|error| error.context("a claim's netAttachDefName"))?;
    }

    // The reads go out together, so that a pod's few cost one round trip.
    let selections: Vec<_> = replacement.iter().chain(&further).chain(&claimed).collect();
    let (mut all, definitions) =
        tokio::try_join!(configured(inputs), definitions::read_all(inputs, &selections))?;
    all.iter_mut().for_each(|wanted| wanted.configured = true);
    for (index, (selection, definition)) in selections.into_iter().zip(definitions).enumerate() {
        let wanted = definitions::require(inputs, selection, definition, events).await?;
        if index < replacement.len() { all[0] = wanted } else { all.push(wanted) }
    }
    for (wanted, resource) in all.iter_mut().rev().zip(resources.into_iter().rev()) {
        wanted.resource.get_or_insert(resource);
        wanted.configured = true;
    }
    all.extend(auxiliary_chain(inputs)?);
    Ok(all)
}

/// An annotation's entries. Those in `home`, its default namespace, are always within reach.
fn selected(
    inputs: Inputs<'_>,
    key: &str,
    home: &str,
    events: &mut Events,
) -> Result<Vec<Selection>> {
    let in_annotation = |error: Error| error.context(format_args!("annotation {key}"));
    let (selections, misspelt) =
        selection::parse(inputs.annotation(key), home).map_err(in_annotation)?;
    for unknown in misspelt {
        events.warn("IgnoredRequest", format_args!("annotation {key}: {unknown}"));
    }
    for foreign in selections.iter().filter(|selection| selection.namespace != home) {
        inputs.check_isolation(&foreign.namespace).map_err(in_annotation)?;
    }
    Ok(selections)
}

/// What the config alone gives the pod, or with no pod the cluster network. Never empty.
pub(super) async fn configured(inputs: Inputs<'_>) -> Result<Vec<Wanted>> {
    let Inputs { config, pod, .. } = inputs;
    match &config.cluster_network {
        Some(cluster) => {
            let mut names = vec![("clusterNetwork", cluster)];
            if pod.is_some_and(|pod| !config.is_system_namespace(pod.namespace())) {
                names.extend(config.default_networks.iter().map(|name| ("defaultNetworks", name)));
            }
            let read = async |(key, name): (&str, &String)| {
                named(inputs, name).await.map_err(|error| error.context(key))
            };
            try_join_all(names.into_iter().map(read)).await
        }
        None if config.delegates.is_empty() => {
            Err(invalid("the config needs \"delegates\" or \"clusterNetwork\""))
        }
        None if dialect2018::is_active(config) => dialect2018::delegates(inputs).await,
        None => config.delegates.iter().enumerate().map(Wanted::inline).collect(),
    }
}

/// A network that the config names: by a path, else a definition, else a file in `confDir`.
async fn named(inputs: Inputs<'_>, name: &str) -> Result<Wanted> {
    if name.contains('/') {
        return disk::at_path(Path::new(name)).map(Wanted::new);
    }
    let selection = Selection::of(inputs.config.multus_namespace(), name);
    if selection::check_object_name("network name", name).is_ok()
        && let Some(wanted) = definitions::read(inputs, &selection).await?
    {
        return Ok(wanted);
    }
    let on_disk = disk::by_name(inputs.config.conf_dir(), name);
    on_disk.map(Wanted::new).map_err(|error| missing(&selection).and(error))
}

fn auxiliary_chain(Inputs { config, request, .. }: Inputs<'_>) -> Result<Option<Wanted>> {
    let Some(name) = &config.auxiliary_chain else { return Ok(None) };
    let Some(beside) = config.cluster_network.as_ref().filter(|cluster| cluster.contains('/'))
    else {
        return Err(invalid("auxiliaryCNIChainName needs a clusterNetwork that is a path"));
    };
    let chain = disk::auxiliary_chain(Path::new(beside), name, request.version)?;
    Ok(chain.map(|network| Wanted { auxiliary: true, ..Wanted::new(network) }))
}
