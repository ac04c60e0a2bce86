//! One step of ADD: a network with the pod's requests and its device put where its plugins look.

use std::path::PathBuf;

use ferrule_cni::{ContainerId, IfName};
use ferrule_json::Object;
use ferrule_pci::device_info;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::devices;
use super::inputs::Inputs;
use super::wanted::Wanted;
use crate::config::Config;
use crate::delegate::{DEVICE_INFO_FILE, Delegate, Device, Marks};
use crate::error::Result;
use crate::events::Events;
use crate::selection::{Bandwidth, PortMapping, Selection};

/// A delegate, and what ADD alone needs to know about it.
pub(crate) struct Step {
    pub(crate) delegate: Delegate,
    pub(crate) selection: Selection,
    /// Where the device plugin describes the delegate's device, if it has one.
    pub(crate) device_info: Option<PathBuf>,
    /// An auxiliary chain adjusts the sandbox and is no attachment of its own.
    pub(crate) auxiliary: bool,
}

/// What the plan has set aside for a network.
struct Slot<'a> {
    container: &'a ContainerId,
    ifname: IfName,
    device: Option<Device>,
    is_primary: bool,
}

/// A step for each network, on the interface at its place in `ifnames`. They follow `earlier`.
pub(super) async fn make_all(
    inputs: Inputs<'_>,
    container: &ContainerId,
    earlier: &[Delegate],
    all: Vec<Wanted>,
    ifnames: Vec<IfName>,
    events: &mut Events,
) -> Result<Vec<Step>> {
    all.iter().try_for_each(|wanted| wanted.check_runnable(inputs.path))?;
    let in_use: Vec<_> = earlier.iter().filter_map(|delegate| delegate.device.as_ref()).collect();
    let devices = devices::assign(&all, &in_use, inputs, events).await?;

    let mut steps = Vec::new();
    for ((wanted, ifname), device) in all.into_iter().zip(ifnames).zip(devices) {
        let is_primary = earlier.is_empty() && steps.is_empty();
        let slot = Slot { container, ifname, device, is_primary };
        steps.push(Step::new(wanted, slot, inputs.config, events));
    }
    Ok(steps)
}

impl Step {
    fn new(wanted: Wanted, slot: Slot<'_>, config: &Config, events: &mut Events) -> Self {
        let mut delegate = wanted.to_delegate(slot.ifname);
        let mut capabilities = from_runtime(&config.runtime_config);
        add_requests(&mut capabilities, &wanted, slot.is_primary, events);

        let mut device_info = None;
        if let Some(Device { id, resource }) = &slot.device {
            let (originals, copies) = config.device_info_dirs();
            let (container, ifname) = (slot.container.as_str(), delegate.ifname.as_str());
            let copy = device_info::cni_path(&copies, &delegate.name, container, ifname);
            device_info = Some(device_info::plugin_path(&originals, resource, id));
            ferrule_json::set(&mut capabilities, "deviceID", id.as_str());
            ferrule_json::set(&mut capabilities, DEVICE_INFO_FILE, copy.to_string_lossy());
        }
        for plugin in &mut delegate.network.plugins {
            // A network without a resource may have a device of the administrator's choice here.
            if let (Some(Device { id, .. }), Some(_)) = (&slot.device, &wanted.resource) {
                ferrule_json::set(plugin, "deviceID", id.as_str());
                ferrule_json::set(plugin, "pciBusID", id.as_str());
            }
            if !wanted.selection.cni_args.is_empty() {
                merge_cni_args(plugin, &wanted.selection.cni_args);
            }
        }
        let configured = wanted.configured && !slot.is_primary && !wanted.selection.name.is_empty();
        let marks = Marks { configured, ..Marks::default() };
        let capabilities = Some(capabilities);
        let delegate = Delegate { device: slot.device, capabilities, marks, ..delegate };
        Self { delegate, selection: wanted.selection, device_info, auxiliary: wanted.auxiliary }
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

/// Adds what the pod's annotation asks of the network, and warns of what will have no effect.
fn add_requests(capabilities: &mut Object, wanted: &Wanted, is_primary: bool, events: &mut Events) {
    let name = wanted.name();
    for (capability, value) in requested(&wanted.selection) {
        let mut ignored = |why| {
            events.warn("IgnoredRequest", format_args!("network {name:?}: {capability} {why}"))
        };
        match capability {
            // Admission rules see the pod's own hostPort and limits, and must not be bypassed.
            "portMappings" | "bandwidth" if is_primary => {
                ignored("of the default network comes from the pod, not from this annotation");
                continue;
            }
            // These also travel in CNI_ARGS, so only the result can tell.
            "mac" | "ips" => {}
            _ if !wanted.network.has_capability(capability) => {
                ignored("has no effect, since no plugin declares that capability")
            }
            _ => {}
        }
        ferrule_json::set(capabilities, capability, value);
    }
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
