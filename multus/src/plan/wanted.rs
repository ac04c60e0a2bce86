//! A network that a sandbox is to get, before it has an interface or a device.

use std::path::PathBuf;

use ferrule_cni::{IfName, Network, find_plugin, is_this_program};
use serde_json::Value;

use crate::config::is_multus_type;
use crate::delegate::{Delegate, ifname_at};
use crate::error::{Result, invalid};
use crate::selection::Selection;

#[derive(Clone)]
pub(crate) struct Wanted {
    pub(crate) network: Network,
    /// What the pod asks of it. Its name is empty unless the network is an API object.
    pub(super) selection: Selection,
    /// The resource that its device comes from.
    pub(super) resource: Option<String>,
    /// An auxiliary chain adjusts the sandbox and is no attachment of its own.
    pub(super) auxiliary: bool,
    /// It comes from the config or a claim, and not from the pod's annotation.
    pub(super) configured: bool,
}

impl Wanted {
    pub(super) fn new(network: Network) -> Self {
        let selection = Selection::default();
        Self { network, selection, resource: None, auxiliary: false, configured: false }
    }

    /// An entry of the config's `delegates`.
    pub(super) fn inline((index, config): (usize, &Value)) -> Result<Self> {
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

    /// The network as it is, on an interface, with nothing of a pod's in it.
    pub(crate) fn to_delegate(&self, ifname: IfName) -> Delegate {
        let (name, network) = (self.name(), self.network.clone());
        Delegate {
            name,
            ifname,
            device: None,
            network,
            capabilities: None,
            failed_undos: None,
            add_failed: false,
            marks: Default::default(),
        }
    }

    /// Refuses a config that cannot be run, or that would run us again.
    pub(super) fn check_runnable(&self, path: &[PathBuf]) -> Result<()> {
        let check = || {
            for plugin in self.network.types() {
                if is_multus_type(plugin) || is_this_program(&find_plugin(plugin, path)?) {
                    let fix = "name the network's own plugin";
                    return Err(invalid(format_args!("multus cannot delegate to itself; {fix}")));
                }
            }
            match self.network.name {
                Some(_) => Ok(()),
                None => Err(invalid("its config needs a \"name\"")),
            }
        };
        check().map_err(|error| error.context(format_args!("network {:?}", self.name())))
    }
}

/// Each network's interface: the one that it asks for, else by its position.
pub(crate) fn ifnames(all: &[Wanted], primary: &IfName) -> Result<Vec<IfName>> {
    let mut names: Vec<IfName> = Vec::new();
    for (index, wanted) in all.iter().enumerate() {
        let name = wanted.selection.interface.clone().unwrap_or_else(|| ifname_at(index, primary));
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
