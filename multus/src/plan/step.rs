//! Puts the pod's requests and its device where a network's plugins look for them.

use ferrule_cni::{ContainerId, IfName};
use ferrule_json::Object;
use ferrule_pci::device_info;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Wanted;
use crate::api::Events;
use crate::config::Config;
use crate::delegate::DEVICE_INFO_FILE;
use crate::selection::{Bandwidth, PortMapping, Selection};
use crate::{Delegate, Device};

pub(super) struct Place<'a> {
    pub(super) container_id: &'a ContainerId,
    pub(super) ifname: IfName,
    pub(super) primary: bool,
}

pub(super) fn delegate(
    wanted: &Wanted,
    device: Option<Device>,
    place: Place<'_>,
    config: &Config,
    events: &mut Events,
) -> Delegate {
    let (name, mut network) = (wanted.name(), wanted.network.clone());
    let mut capabilities = from_runtime(&config.runtime_config);
    for (capability, value) in requested(&wanted.selection) {
        let mut ignored = |why| {
            events.warn("IgnoredRequest", format_args!("network {name:?}: {capability} {why}"))
        };
        match capability {
            // Admission rules see the pod's own hostPort and limits, and must not be bypassed.
            "portMappings" | "bandwidth" if place.primary => {
                ignored("of the default network comes from the pod, not from this annotation");
                continue;
            }
            // These also travel in CNI_ARGS, so only the result can tell.
            "mac" | "ips" => {}
            _ if !network.has_capability(capability) => {
                ignored("has no effect, since no plugin declares that capability")
            }
            _ => {}
        }
        ferrule_json::set(&mut capabilities, capability, value);
    }
    if let Some(Device { id, .. }) = &device {
        let (_, dir) = config.device_info_dirs();
        let file =
            device_info::cni_path(&dir, &name, place.container_id.as_str(), place.ifname.as_str());
        ferrule_json::set(&mut capabilities, "deviceID", id.as_str());
        ferrule_json::set(&mut capabilities, DEVICE_INFO_FILE, file.to_string_lossy());
    }
    for plugin in &mut network.plugins {
        // A network without a resource may have a device of the administrator's choice here.
        if let (Some(Device { id, .. }), Some(_)) = (&device, &wanted.resource) {
            ferrule_json::set(plugin, "deviceID", id.as_str());
            ferrule_json::set(plugin, "pciBusID", id.as_str());
        }
        if !wanted.selection.cni_args.is_empty() {
            merge_cni_args(plugin, &wanted.selection.cni_args);
        }
    }
    Delegate {
        name,
        ifname: place.ifname,
        device,
        network,
        capabilities: Some(capabilities),
        failed_undos: None,
    }
}

/// containerd capitalises the keys inside these two, which only a plugin in Go would overlook.
fn from_runtime(given: &Object) -> Object {
    fn respell<T: Serialize + DeserializeOwned>(capabilities: &mut Object, key: &str) {
        if let Some(Ok(typed)) =
            ferrule_json::get(capabilities, key).map(ferrule_json::from_value::<T>)
        {
            ferrule_json::set(capabilities, key, json!(typed));
        }
    }
    let mut capabilities = given.clone();
    capabilities.retain(|_, value| !value.is_null());
    respell::<Vec<PortMapping>>(&mut capabilities, "portMappings");
    respell::<Bandwidth>(&mut capabilities, "bandwidth");
    capabilities
}

fn requested(selection: &Selection) -> impl Iterator<Item = (&'static str, Value)> {
    let ips: Vec<_> = selection.ips().iter().map(ToString::to_string).collect();
    [
        ("mac", json!(selection.mac)),
        ("ips", json!((!ips.is_empty()).then_some(ips))),
        ("infinibandGUID", json!(selection.infiniband_guid.map(|guid| guid.to_string()))),
        ("portMappings", json!(selection.port_mappings)),
        ("bandwidth", json!(selection.bandwidth)),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_null())
}

/// Into `args.cni`, where the pod's value wins.
fn merge_cni_args(plugin: &mut Object, pods: &Object) {
    let take = |object: &mut Object, key| match ferrule_json::remove(object, key) {
        Some(Value::Object(inner)) => inner,
        _ => Object::new(),
    };
    let mut args = take(plugin, "args");
    let mut cni = take(&mut args, "cni");
    // Last, so that they also win over another spelling of their key.
    cni.retain(|key, _| !pods.contains_key(key));
    cni.extend(pods.clone());
    args.insert("cni".to_owned(), cni.into());
    plugin.insert("args".to_owned(), args.into());
}
