//! `<cniDir>/<container ID>`: the sandbox's delegates, written before the first of them runs.
//!
//! The file is upstream's, so that either program can undo the other's ADD. What we add is under
//! the key `ferrule`, which upstream ignores.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ferrule_cni::{Args, ContainerId, IfName, Network, NetworkName, files};
use ferrule_json::{Object, empty_as_none};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::MAX_FILE_BYTES;
use crate::{Delegate, Device};

/// One sandbox's attachments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// The sandbox.
    pub container_id: ContainerId,
    /// Its attachments in the order of ADD. After a failed DEL, those that remain.
    pub delegates: Vec<Delegate>,
    /// The file is unreadable, so `delegates` has only what the cached results tell.
    pub damaged: bool,
    pub(crate) sandbox: Sandbox,
}

/// What ADD was called with, so that DEL can be run without the runtime.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Sandbox {
    /// The `name` of the multus config, since two may share a store.
    pub(crate) owner: Option<NetworkName>,
    pub(crate) netns: Option<PathBuf>,
    pub(crate) netns_inode: Option<u64>,
    pub(crate) boot_id: Option<String>,
    pub(crate) args: Args,
    pub(crate) path: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Element {
    #[serde(rename = "Name", default)]
    name: String,
    #[serde(rename = "Bytes")]
    config: String,
    #[serde(rename = "ifnameRequest", default, deserialize_with = "empty_as_none")]
    ifname: Option<IfName>,
    #[serde(rename = "deviceID", default, deserialize_with = "empty_as_none")]
    device_id: Option<String>,
    #[serde(rename = "resourceName", default)]
    resource: String,
    #[serde(default)]
    ferrule: Extension,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Extension {
    /// In the first element only.
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<Sandbox>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capabilities: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_undos: Option<u8>,
}

impl Record {
    pub(crate) fn new(
        container_id: &ContainerId,
        sandbox: Sandbox,
        delegates: Vec<Delegate>,
    ) -> Self {
        Self { container_id: container_id.clone(), delegates, damaged: false, sandbox }
    }

    /// The pod's namespace and name.
    pub fn pod(&self) -> Option<(&str, &str)> {
        self.sandbox.args.get("K8S_POD_NAMESPACE").zip(self.sandbox.args.get("K8S_POD_NAME"))
    }

    /// The pod's UID.
    pub fn pod_uid(&self) -> Option<&str> {
        self.sandbox.args.get("K8S_POD_UID")
    }

    /// Whether the node has rebooted since ADD. Upstream's records do not tell.
    pub fn is_from_earlier_boot(&self) -> bool {
        self.sandbox
            .boot_id
            .as_ref()
            .is_some_and(|then| files::boot_id().is_ok_and(|now| now != *then))
    }

    /// The path that the sandbox's network namespace had at ADD.
    pub fn netns(&self) -> Option<&Path> {
        self.sandbox.netns.as_deref()
    }

    /// That path, if it still is this sandbox's namespace and not another's that has taken it.
    pub fn live_netns(&self) -> Option<&Path> {
        let netns = self.netns()?;
        let inode = netns.metadata().ok()?.ino();
        let is_same = match self.sandbox.netns_inode {
            Some(recorded) => recorded == inode && !self.is_from_earlier_boot(),
            // Upstream records neither. Runtimes name a namespace at random, but process IDs come round again.
            None => !netns.starts_with("/proc"),
        };
        is_same.then_some(netns)
    }

    pub(crate) fn encode(&self) -> String {
        let element = |(index, delegate): (usize, &Delegate)| {
            let Delegate { name, ifname, device, network, capabilities, failed_undos } = delegate;
            let (version, config_name) = (network.version, &network.name);
            let mut element = if network.is_list() {
                let plugins: Vec<_> =
                    network.types().map(|plugin| json!({"type": plugin})).collect();
                json!({"Conf": {}, "ConfList": {"cniVersion": version, "name": config_name, "plugins": plugins}})
            } else {
                let conf = json!({"cniVersion": version, "name": config_name, "type": network.types().next()});
                json!({"Conf": conf, "ConfList": {}})
            };
            element["Name"] = json!(name);
            // Always, since upstream would go by the position, and a failed DEL changes that.
            element["ifnameRequest"] = json!(ifname);
            for (capability, key) in [
                ("mac", "macRequest"),
                ("ips", "ipRequest"),
                ("infinibandGUID", "infinibandGUIDRequest"),
            ] {
                if let Some(value) = capabilities.as_ref().and_then(|all| all.get(capability)) {
                    element[key] = value.clone();
                }
            }
            if let Some(Device { id, resource }) = device {
                element["deviceID"] = json!(id);
                element["resourceName"] = json!(resource);
            }
            element["Bytes"] = json!(encode_config(network));
            let sandbox = (index == 0).then(|| self.sandbox.clone());
            element["ferrule"] = json!(Extension {
                sandbox,
                capabilities: capabilities.clone(),
                failed_undos: *failed_undos
            });
            element
        };
        Value::from_iter(self.delegates.iter().enumerate().map(element)).to_string()
    }

    /// None if the text is damaged.
    pub(crate) fn decode(
        container_id: &ContainerId,
        primary: &IfName,
        text: &[u8],
    ) -> Option<Self> {
        let mut elements: Vec<Element> = ferrule_json::from_value(&parse(text)?).ok()?;
        let sandbox = elements.first_mut()?.ferrule.sandbox.take().unwrap_or_default();
        let delegate = |(index, element): (usize, Element)| {
            let by_position = || {
                if index == 0 { Some(primary.clone()) } else { format!("net{index}").parse().ok() }
            };
            Some(Delegate {
                name: element.name,
                ifname: element.ifname.or_else(by_position)?,
                device: element.device_id.map(|id| Device { id, resource: element.resource }),
                network: decode_config(&element.config)?,
                capabilities: element.ferrule.capabilities,
                failed_undos: element.ferrule.failed_undos,
            })
        };
        let delegates = elements.into_iter().enumerate().map(delegate).collect::<Option<_>>()?;
        Some(Self::new(container_id, sandbox, delegates))
    }
}

pub(super) fn parse(text: &[u8]) -> Option<Value> {
    ferrule_json::parse_up_to(text, MAX_FILE_BYTES).ok()
}

pub(super) fn encode_config(network: &Network) -> String {
    BASE64_STANDARD.encode(network.to_json().to_string())
}

pub(super) fn decode_config(text: &str) -> Option<Network> {
    Network::from_json(&parse(&BASE64_STANDARD.decode(text).ok()?)?).ok()
}
