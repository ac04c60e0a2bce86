//! From the config and the pod to a list of delegates, refusing all that is sure to fail.
//! Nothing here changes the node.

mod devices;
mod dialect2018;
mod disk;
mod sources;
mod step;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ferrule_cni::{Attachment, IfName, Network, find_plugin};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::api::{Api, Events, Pod};
use crate::selection::Selection;
use crate::verbs::Invocation;
use crate::{Delegate, Result, default_route, invalid};

/// A network that the sandbox is to get, before it has an interface or a device.
pub(crate) struct Wanted {
    pub(crate) network: Network,
    /// What the pod asks of it. Its name is empty unless the network is an API object.
    pub(crate) selection: Selection,
    /// The resource that its device comes from.
    pub(crate) resource: Option<String>,
    /// An auxiliary chain adjusts the sandbox and is no attachment of its own.
    pub(crate) auxiliary: bool,
}

impl Wanted {
    pub(crate) fn new(network: Network) -> Self {
        Self { network, selection: Selection::default(), resource: None, auxiliary: false }
    }

    /// An entry of the config's `delegates`.
    pub(crate) fn inline((index, config): (usize, &Value)) -> Result<Self> {
        Network::from_json(config)
            .map(Self::new)
            .map_err(|error| error.context(format_args!("delegates[{index}]")))
    }

    pub(crate) fn name(&self) -> String {
        match &self.network.name {
            _ if !self.selection.name.is_empty() => self.selection.to_string(),
            Some(name) => name.to_string(),
            None => self.network.types().collect::<Vec<_>>().join("+"),
        }
    }

    /// Refuses a config that cannot be run, or that would run us again.
    pub(crate) fn check_runnable(&self, path: &[PathBuf]) -> Result<()> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let check = |plugin| {
            if is_multus(plugin)
                || identity(&find_plugin(plugin, path)?) == identity(Path::new("/proc/self/exe"))
            {
                return Err(invalid(
                    "multus cannot delegate to itself; name the network's own plugin",
                ));
            }
            Ok(())
        };
        let named =
            self.network.name.as_ref().ok_or_else(|| invalid("its config needs a \"name\""));
        let checked = self.network.types().try_for_each(check).and(named.map(drop));
        checked.map_err(|error| error.context(format_args!("network {:?}", self.name())))
    }
}

fn is_multus(plugin: &str) -> bool {
    matches!(plugin, "multus" | "multus-shim")
}

/// A delegate, and what ADD alone needs to know about it.
pub(crate) struct Step {
    pub(crate) delegate: Delegate,
    pub(crate) selection: Selection,
    pub(crate) auxiliary: bool,
}

pub(crate) struct Planner<'a> {
    pub(crate) call: &'a Invocation<'a>,
    pub(crate) pod: Option<&'a Pod>,
    /// With the deadline that all reads share.
    pub(crate) api: Option<(&'a Api, Instant)>,
}

impl Planner<'_> {
    /// The sandbox's delegates in the order of ADD, the cluster network first.
    pub(crate) async fn plan(
        &self,
        attachment: &Attachment,
        events: &mut Events,
    ) -> Result<Vec<Step>> {
        let all = self.wanted(events).await?;
        all.iter().try_for_each(|wanted| wanted.check_runnable(&self.call.path))?;
        default_route::check(all.iter().map(|wanted| &wanted.selection))?;
        let ifnames = ifnames(&all, &attachment.ifname)?;
        let kubelet = self.call.config.kubelet_dir();
        let devices = devices::assign(&all, self.pod, &kubelet, events).await?;

        let mut steps = Vec::new();
        for ((wanted, ifname), device) in all.into_iter().zip(ifnames).zip(devices) {
            let place = step::Place {
                container_id: &attachment.container_id,
                ifname,
                primary: steps.is_empty(),
            };
            let delegate = step::delegate(&wanted, device, place, &self.call.config, events);
            steps.push(Step { delegate, selection: wanted.selection, auxiliary: wanted.auxiliary });
        }
        Ok(steps)
    }

    /// Reads an API object. Without credentials there are none.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        collection: &str,
        name: &str,
    ) -> Result<Option<T>> {
        let Some((api, deadline)) = self.api else { return Ok(None) };
        api.get(collection, name, deadline).await
    }

    pub(crate) fn check_isolation(&self, namespace: &str) -> Result<()> {
        self.pod.map_or(Ok(()), |pod| {
            self.call.config.check_isolation(&pod.metadata.namespace, namespace)
        })
    }
}

/// Each network's interface: the one that it asks for, else by its position, as upstream numbers them.
pub(crate) fn ifnames(all: &[Wanted], primary: &IfName) -> Result<Vec<IfName>> {
    let mut names: Vec<IfName> = Vec::new();
    for (index, wanted) in all.iter().enumerate() {
        let name = match &wanted.selection.interface {
            Some(name) => name.clone(),
            None if index == 0 => primary.clone(),
            None => format!("net{index}").parse().map_err(invalid)?,
        };
        if let Some(other) = names.iter().position(|other| *other == name) {
            let (first, second) = (all[other].name(), wanted.name());
            return Err(invalid(format_args!(
                "networks {first:?} and {second:?} would both be interface {name}; give one another \"interface\""
            )));
        }
        names.push(name);
    }
    Ok(names)
}
