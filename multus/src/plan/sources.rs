//! Which networks a pod gets, and where each one's config comes from.

use std::collections::BTreeMap;
use std::path::Path;

use ferrule_cni::{Error, Network};
use futures_util::future::try_join_all;
use serde::Deserialize;

use super::{Planner, Wanted, dialect2018, disk};
use crate::api::Events;
use crate::selection::{self, DEFAULT_NETWORK_ANNOTATION, NETWORKS_ANNOTATION, Selection};
use crate::{Result, invalid};

const RESOURCE_ANNOTATION: &str = "k8s.v1.cni.cncf.io/resourceName";

/// What we read of a NetworkAttachmentDefinition.
#[derive(Deserialize)]
struct Definition {
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Spec {
    config: Option<String>,
}

impl Planner<'_> {
    /// The cluster network, the default networks, the annotation's and the auxiliary chain.
    pub(super) async fn wanted(&self, events: &mut Events) -> Result<Vec<Wanted>> {
        let config = &self.call.config;
        let replacement =
            self.selected(DEFAULT_NETWORK_ANNOTATION, config.multus_namespace(), events)?;
        if replacement.len() > 1 {
            return Err(invalid(format_args!(
                "annotation {DEFAULT_NETWORK_ANNOTATION}: name only one network"
            )));
        }
        let own_namespace = self.pod.map_or("", |pod| &pod.metadata.namespace);
        let further = self.selected(NETWORKS_ANNOTATION, own_namespace, events)?;
        let selections = || replacement.iter().chain(&further);

        let definitions = try_join_all(selections().map(|selection| self.definition(selection)));
        let (mut all, definitions) = tokio::try_join!(self.configured(), definitions)?;
        for (index, (selection, definition)) in selections().zip(definitions).enumerate() {
            let wanted = definition.ok_or_else(|| missing(selection));
            let wanted = wanted.inspect_err(|error| events.warn("NoNetworkFound", error))?;
            if index < replacement.len() { all[0] = wanted } else { all.push(wanted) }
        }
        all.extend(self.auxiliary_chain()?);
        Ok(all)
    }

    /// What the config alone gives the pod, or with no pod the cluster network. Never empty.
    pub(crate) async fn configured(&self) -> Result<Vec<Wanted>> {
        let config = &self.call.config;
        match &config.cluster_network {
            Some(cluster) => {
                let gets_defaults = self
                    .pod
                    .is_some_and(|pod| !config.is_system_namespace(&pod.metadata.namespace));
                let defaults = config.default_networks.iter().filter(|_| gets_defaults);
                let all = defaults.map(|name| ("defaultNetworks", name));
                let all = [("clusterNetwork", cluster)].into_iter().chain(all);
                try_join_all(
                    all.map(async |(key, name)| self.named(name).await.map_err(|e| e.context(key))),
                )
                .await
            }
            None if config.delegates.is_empty() => {
                Err(invalid("the config needs \"delegates\" or \"clusterNetwork\""))
            }
            None if dialect2018::is_active(config) => dialect2018::delegates(self).await,
            None => config.delegates.iter().enumerate().map(Wanted::inline).collect(),
        }
    }

    /// An annotation's entries. Those in `home`, its default namespace, are always within reach.
    fn selected(&self, key: &str, home: &str, events: &mut Events) -> Result<Vec<Selection>> {
        let in_annotation = |error: Error| error.context(format_args!("annotation {key}"));
        let text = self.pod.and_then(|pod| pod.annotation(key)).unwrap_or_default();
        let (selections, misspelt) = selection::parse(text, home).map_err(in_annotation)?;
        for unknown in misspelt {
            events.warn("IgnoredRequest", format_args!("annotation {key}: {unknown}"));
        }
        let mut foreign = selections.iter().filter(|selection| selection.namespace != home);
        foreign
            .try_for_each(|selection| self.check_isolation(&selection.namespace))
            .map_err(in_annotation)?;
        Ok(selections)
    }

    /// A network that the config names: by a path, else a definition, else a file in `confDir`.
    async fn named(&self, name: &str) -> Result<Wanted> {
        if name.contains('/') {
            return disk::at_path(Path::new(name)).map(Wanted::new);
        }
        let selection = Selection::of(self.call.config.multus_namespace(), name);
        if selection::check_object_name("network name", name).is_ok()
            && let Some(wanted) = self.definition(&selection).await?
        {
            return Ok(wanted);
        }
        disk::by_name(self.call.config.conf_dir(), name)
            .map(Wanted::new)
            .map_err(|error| missing(&selection).and(error))
    }

    async fn definition(&self, selection: &Selection) -> Result<Option<Wanted>> {
        let Selection { name, namespace, .. } = selection;
        let read = async {
            let collection = format!(
                "/apis/k8s.cni.cncf.io/v1/namespaces/{namespace}/network-attachment-definitions"
            );
            let Some(Definition { mut metadata, spec }) = self.get(&collection, name).await? else {
                return Ok(None);
            };
            let network =
                match spec.and_then(|spec| spec.config).filter(|text| !text.trim().is_empty()) {
                    Some(text) => {
                        embedded(&text, name).map_err(|error| error.context("spec.config"))?
                    }
                    None => disk::by_name(self.call.config.conf_dir(), name)
                        .map_err(|e| e.context("it has no spec.config"))?,
                };
            let resource = metadata.annotations.remove(RESOURCE_ANNOTATION);
            let resource =
                resource.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
            Ok(Some(Wanted { selection: selection.clone(), resource, ..Wanted::new(network) }))
        };
        read.await.map_err(|error: Error| {
            error.context(format_args!("network-attachment-definition {selection}"))
        })
    }

    fn auxiliary_chain(&self) -> Result<Option<Wanted>> {
        let config = &self.call.config;
        let Some(name) = &config.auxiliary_chain else { return Ok(None) };
        let beside = config.cluster_network.as_ref().filter(|cluster| cluster.contains('/'));
        let beside = beside.ok_or_else(|| {
            invalid("auxiliaryCNIChainName needs a clusterNetwork that is a path")
        })?;
        let chain = disk::auxiliary_chain(Path::new(beside), name, self.call.request.version)?;
        Ok(chain.map(|network| Wanted { auxiliary: true, ..Wanted::new(network) }))
    }
}

fn embedded(text: &str, name: &str) -> Result<Network> {
    let mut network = Network::from_json(&ferrule_json::parse(text.as_bytes())?)?;
    if network.name.is_none() {
        network.name = Some(name.parse().map_err(invalid)?);
    }
    Ok(network)
}

/// Upstream's words, which people search for.
fn missing(Selection { name, namespace, .. }: &Selection) -> Error {
    invalid(format_args!(
        "cannot find a network-attachment-definition ({name}) in namespace ({namespace})"
    ))
}
