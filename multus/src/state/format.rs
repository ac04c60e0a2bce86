//! `<cniDir>/<container ID>`: a record as a file.
//!
//! The file is upstream's, so that either program can undo the other's ADD. What we add is under
//! the key `ferrule`, which upstream ignores.

use ferrule_cni::{ContainerId, IfName};
use ferrule_json::{Object, empty_as_none};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::disk::{decode_config, encode_config, parse};
use super::record::{Record, Sandbox};
use crate::delegate::{Delegate, Device, Marks, ifname_at};

/// The file is a list with one of these for each delegate.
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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    add_failed: bool,
    #[serde(skip_serializing_if = "is_unmarked")]
    marks: Marks,
}

fn is_unmarked(marks: &Marks) -> bool {
    *marks == Marks::default()
}

impl Record {
    pub(crate) fn encode(&self) -> String {
        let mut sandbox = Some(self.sandbox.clone());
        let elements =
            self.delegates.iter().map(|delegate| encode_element(delegate, sandbox.take()));
        Value::from_iter(elements).to_string()
    }

    /// None if the text is damaged.
    pub(crate) fn decode(container: &ContainerId, primary: &IfName, text: &[u8]) -> Option<Self> {
        let mut elements: Vec<Element> = ferrule_json::from_value(&parse(text)?).ok()?;
        let sandbox = elements.first_mut()?.ferrule.sandbox.take().unwrap_or_default();
        let mut delegates = Vec::new();
        for (index, element) in elements.into_iter().enumerate() {
            delegates.push(Delegate {
                name: element.name,
                ifname: element.ifname.unwrap_or_else(|| ifname_at(index, primary)),
                device: element.device_id.map(|id| Device { id, resource: element.resource }),
                network: decode_config(&element.config)?,
                capabilities: element.ferrule.capabilities,
                failed_undos: element.ferrule.failed_undos,
                add_failed: element.ferrule.add_failed,
                marks: element.ferrule.marks,
            });
        }
        Some(Self::new(container, sandbox, delegates))
    }
}

fn encode_element(delegate: &Delegate, sandbox: Option<Sandbox>) -> Value {
    let Delegate { name, ifname, device, network, capabilities, .. } = delegate;
    let Delegate { failed_undos, add_failed, marks, .. } = *delegate;
    let (version, config_name) = (network.version, &network.name);
    let mut element = if network.is_list() {
        let plugins: Vec<_> = network.types().map(|plugin| json!({"type": plugin})).collect();
        json!({"Conf": {}, "ConfList": {"cniVersion": version, "name": config_name, "plugins": plugins}})
    } else {
        let conf =
            json!({"cniVersion": version, "name": config_name, "type": network.types().next()});
        json!({"Conf": conf, "ConfList": {}})
    };
    element["Name"] = json!(name);
    // Always, since upstream would go by the position, and a failed DEL changes that.
    element["ifnameRequest"] = json!(ifname);
    for (capability, key) in
        [("mac", "macRequest"), ("ips", "ipRequest"), ("infinibandGUID", "infinibandGUIDRequest")]
    {
        if let Some(value) = capabilities.as_ref().and_then(|all| all.get(capability)) {
            element[key] = value.clone();
        }
    }
    if let Some(Device { id, resource }) = device {
        element["deviceID"] = json!(id);
        element["resourceName"] = json!(resource);
    }
    element["Bytes"] = json!(encode_config(network));
    let capabilities = capabilities.clone();
    element["ferrule"] =
        json!(Extension { sandbox, capabilities, failed_undos, add_failed, marks });
    element
}
