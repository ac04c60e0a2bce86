//! The facts about one device, as plain data. `node` reads them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use ferrule_link::Link;
use ferrule_pci::{Function, IommuGroup, PciAddress, Rdma, Subfunction, Vdpa};
use serde::Deserialize;

#[derive(Debug, Clone)]
pub(crate) struct Device {
    /// What the kubelet knows it by: its PCI address, or a subfunction's name.
    pub id: String,
    pub kind: Kind,
    /// The device itself, or a subfunction's parent.
    pub function: Function,
    pub subfunction: Option<Subfunction>,
    pub vendor: u16,
    pub model: u16,
    pub numa_node: Option<u32>,
    pub acpi_index: Option<String>,
    /// The PF of a VF, or the parent of a subfunction.
    pub port: Option<Arc<Port>>,
    /// Its number on that port.
    pub index: Option<u32>,
    pub link_type: Fact<LinkType>,
    pub ddp_profile: Fact<String>,
    pub wiring: Wiring,
    pub vdpa: Option<Vdpa>,
    pub usage: Usage,
    /// Its port's.
    pub carrier: Option<Carrier>,
    /// It is a network PF that has VFs, or had them a moment ago.
    pub has_vfs: bool,
    /// It carries the node's default route, or did a short while ago.
    pub is_uplink: bool,
}

#[derive(Debug)]
pub(crate) struct Port {
    pub address: PciAddress,
    pub name: Option<String>,
    pub link_type: Option<LinkType>,
    pub has_carrier: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Carrier {
    pub up: bool,
    /// How long it has been so.
    pub steady_for: Duration,
}

/// The driver, and the device nodes that it made.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Wiring {
    pub driver: Option<String>,
    pub vfio: Option<IommuGroup>,
    pub uio: Option<String>,
    pub rdma: Option<Rdma>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Usage {
    Idle,
    /// The host has stacked this link on it.
    Under(String),
    InNamespace,
    OpenThroughVfio,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fact<T> {
    Is(T),
    Absent,
    /// There may be one, but it cannot be read now.
    Hidden,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Net,
    Accelerator,
    Subfunction,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LinkType {
    Ether,
    Infiniband,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum VdpaType {
    Vhost,
    Virtio,
}

impl Device {
    pub(crate) fn address(&self) -> PciAddress {
        self.function.address()
    }

    /// Its port's address, or its own if it has none.
    pub(crate) fn pf_address(&self) -> PciAddress {
        self.port.as_ref().map_or(self.address(), |port| port.address)
    }

    pub(crate) fn pkey(&self) -> Fact<u16> {
        match &self.wiring.rdma {
            // RoCE devices report a key too, which means nothing.
            Some(_) if self.link_type == Fact::Is(LinkType::Ether) => Fact::Absent,
            Some(rdma) => rdma.pkey.map_or(Fact::Hidden, Fact::Is),
            None => Fact::Absent,
        }
    }

    pub(crate) fn vdpa_type(&self) -> Option<VdpaType> {
        self.vdpa.as_ref()?.driver.as_ref()?.strip_suffix("_vdpa")?.parse().ok()
    }
}

impl LinkType {
    /// By a netdev's ARP hardware type.
    pub(crate) fn of(hardware_type: u16) -> Option<Self> {
        match hardware_type {
            Link::ETHERNET => Some(Self::Ether),
            Link::INFINIBAND => Some(Self::Infiniband),
            _ => None,
        }
    }
}

impl Usage {
    /// Whether it is used in a way that a pod could account for.
    pub(crate) fn is_handed_out(&self) -> bool {
        matches!(self, Self::InNamespace | Self::OpenThroughVfio)
    }
}

impl<T: PartialEq> Fact<T> {
    pub(crate) fn is(&self, wanted: &T, if_hidden: bool) -> bool {
        match self {
            Self::Is(value) => value == wanted,
            Self::Absent => false,
            Self::Hidden => if_hidden,
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idle => f.write_str("it is idle"),
            Self::Under(upper) => write!(f, "the host uses it under {upper}"),
            Self::InNamespace => f.write_str("it is in another network namespace"),
            Self::OpenThroughVfio => f.write_str("a process has it open through vfio"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Net => "netDevice",
            Self::Accelerator => "accelerator",
            Self::Subfunction => "auxNetDevice",
        })
    }
}

impl FromStr for Kind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let kinds = [Self::Net, Self::Accelerator, Self::Subfunction];
        let kind = kinds.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(text));
        kind.ok_or("expected netDevice, accelerator or auxNetDevice")
    }
}

impl FromStr for VdpaType {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_ascii_lowercase() {
            "vhost" => Ok(Self::Vhost),
            "virtio" => Ok(Self::Virtio),
            _ => Err("expected vhost or virtio"),
        }
    }
}
