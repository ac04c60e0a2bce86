//! One network of one sandbox, ready to be run.

use std::fmt;
use std::ops::Not;
use std::path::Path;

use ferrule_cni::{IfName, Network};
use ferrule_json::Object;
use serde::{Deserialize, Serialize};

use crate::selection::Selection;

/// The capability that tells a plugin where its device-info file is.
pub(crate) const DEVICE_INFO_FILE: &str = "CNIDeviceInfoFile";

/// One attachment of a sandbox. It displays as its network, interface and device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delegate {
    /// The name in `network-status`: `namespace/name` of the definition, else the config's name.
    pub name: String,
    /// The interface in the pod.
    pub ifname: IfName,
    /// The device that the kubelet gave for it.
    pub device: Option<Device>,
    /// The config, with the device and `cni-args` in it.
    pub(crate) network: Network,
    /// None in a record that upstream wrote, which has no place for them.
    pub(crate) capabilities: Option<Object>,
    /// Set if its ADD failed or never ended: how many DELs have failed since.
    pub(crate) failed_undos: Option<u8>,
    /// Its ADD ended with an error, so it has had the chance to clean up.
    pub(crate) add_failed: bool,
    pub(crate) marks: Marks,
}

/// What hot-plug must know of a delegate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marks {
    /// It is a definition that multus's config or a claim gave the pod, as a secondary network.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) configured: bool,
    /// Go's daemon plugged it, and did not note which definition it is.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) adopted: bool,
    /// Its DEL has begun while the pod runs, so it may be half gone.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) unplugging: bool,
}

/// A device from a device plugin or a claim.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Device {
    /// Its ID, which for a VF is the PCI address.
    pub id: String,
    /// Its resource, such as `intel.com/sriov`.
    pub resource: String,
}

impl Delegate {
    /// The device-info file that was made for this attachment.
    pub(crate) fn device_info_file(&self) -> Option<&Path> {
        self.device.as_ref()?;
        self.capabilities.as_ref()?.get(DEVICE_INFO_FILE)?.as_str().map(Path::new)
    }

    /// Whether it is of the network that an annotation's entry names.
    pub(crate) fn is_of(&self, entry: &Selection) -> bool {
        self.name == entry.to_string()
            || self.marks.adopted && entry.interface.as_ref() == Some(&self.ifname)
    }

    /// Whether its ADD is known to have succeeded, and no DEL has begun.
    pub(crate) fn is_attached(&self) -> bool {
        self.failed_undos.is_none() && !self.marks.unplugging
    }

    /// The config's `name`, which plugins key their state by.
    pub(crate) fn config_name(&self) -> &str {
        self.network.name.as_ref().map_or("", |name| name.as_str())
    }
}

/// The interface of a delegate that asks for none: by its position, as upstream numbers them.
pub(crate) fn ifname_at(index: usize, primary: &IfName) -> IfName {
    match index {
        0 => primary.clone(),
        _ => numbered_ifname(index),
    }
}

pub(crate) fn numbered_ifname(number: usize) -> IfName {
    format!("net{number}").parse().expect("no list is so long that its numbers fill a name")
}

impl fmt::Display for Delegate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "network {:?} ({}", self.name, self.ifname)?;
        self.device.iter().try_for_each(|device| write!(f, ", device {}", device.id))?;
        f.write_str(")")
    }
}
