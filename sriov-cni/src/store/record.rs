//! The record of one attachment: whose it is, what ADD asked for, and what the device was before.
//!
//! The serde names here are those of our own part of the file. `format` has the rest.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use ferrule_cni::{AddResult, Args, Attachment, ContainerId, IfName, Mac, NetworkName};
use ferrule_link::{Attributes, Link, Vf, VfLinkState, VfSetting, VfVlan, VlanLink, VlanProtocol};
use ferrule_pci::PciAddress;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::ipam::IpamType;
use crate::config::options::Options;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Record {
    /// Its file's name. See [`file_name`].
    pub file: String,
    pub modified: Option<SystemTime>,
    pub cni_version: String,
    pub network: Option<NetworkName>,
    pub ipam: IpamType,
    pub device_id: Option<PciAddress>,
    /// The PF, or with `pfOnly` the link as the config names it.
    pub master: String,
    pub vf: Option<u32>,
    pub options: Options,
    pub original: Original,
    pub origin: Origin,
}

/// Which plugin wrote a record.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Origin {
    Ferrule(Box<Details>),
    /// The Go plugin records no boot, namespace, result or IPAM config.
    Go {
        /// As far as the file's name tells.
        owner: Option<Attachment>,
        /// As [`Details::returned`].
        returned: bool,
    },
}

impl Default for Origin {
    fn default() -> Self {
        Self::Go { owner: None, returned: false }
    }
}

/// What is locked, and has one holder at a time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Device {
    Function(PciAddress),
    /// A link with no PCI function, by its name on the host.
    Link(String),
}

impl Device {
    pub(crate) fn address(&self) -> Option<PciAddress> {
        match *self {
            Self::Function(address) => Some(address),
            Self::Link(_) => None,
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(address) => address.fmt(f),
            Self::Link(name) => name.fmt(f),
        }
    }
}

/// The device before ADD. What is `None` is not known, and is not restored.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Original {
    /// The netdev's name. It is empty when a userspace driver has the device.
    pub name: String,
    pub mac: Option<Mac>,
    /// 0 if it is not known.
    pub mtu: u32,
    // What the PF held.
    pub admin_mac: Option<Mac>,
    pub vlan: Option<VfVlan>,
    /// The least and the most.
    pub tx_rate: Option<(u32, u32)>,
    pub spoofchk: Option<bool>,
    pub trust: Option<bool>,
    pub link_state: Option<VfLinkState>,
}

/// What only this plugin records.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Details {
    #[serde(rename = "containerID")]
    pub container_id: ContainerId,
    pub ifname: IfName,
    pub netns: PathBuf,
    pub netns_inode: u64,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    /// `namespace/name`.
    pub pod: Option<String>,
    pub link: Option<LinkFacts>,
    /// The folder of leases, when the addresses are our own to manage.
    pub store: Option<PathBuf>,
    pub delegate: Option<Delegate>,
    /// This plugin's part of the result, once ADD has finished.
    pub result: Option<AddResult>,
    /// The device is back, and only the addresses remain to be released.
    #[serde(default)]
    pub returned: bool,
    /// Tells the PCI function from a later one at its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<u64>,
    /// None where ADD had no need or no way to find out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
    /// The PF has several ports, and the record's `master` is known to be the VF's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_port_matched: bool,
}

/// Whether the address in the PF's entry was set through the PF, or only mirrored the VF's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Pin {
    /// ADD is finding out, and has not written the entry yet.
    Untried,
    Pinned,
    Free,
}

/// The netdev before ADD, beyond its [`Original`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LinkFacts {
    pub index: u32,
    pub index_in_pod: Option<u32>,
    pub kind: Option<String>,
    pub altnames: Vec<String>,
    pub alias: String,
    pub up: bool,
    pub promiscuous: bool,
    pub all_multicast: bool,
    /// The function's other netdevs, which stay on the host.
    pub siblings: Vec<String>,
    pub vlan: Option<SubInterface>,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
}

/// How to make a VLAN sub-interface again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SubInterface {
    pub parent: String,
    pub id: u16,
    ether_type: u16,
    flags: Option<u32>,
    ingress_qos: Vec<(u32, u32)>,
    egress_qos: Vec<(u32, u32)>,
}

/// How an external IPAM plugin was called.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delegate {
    pub config: Value,
    #[serde(default)]
    pub args: Args,
    #[serde(default)]
    pub path: Vec<PathBuf>,
    #[serde(default)]
    pub stage: Stage,
}

/// How far ADD got with the IPAM plugin, which decides what a release owes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    /// It has not been run.
    Planned,
    /// It has been run, and may hold an address that we never heard of.
    Asked,
    /// It ended with an error.
    Refused,
    #[default]
    Leased,
}

pub(crate) fn file_name(container_id: impl fmt::Display, ifname: impl fmt::Display) -> String {
    format!("{container_id}-{ifname}")
}

impl Record {
    pub(crate) fn device(&self) -> Device {
        match self.device_id {
            Some(address) => Device::Function(address),
            None => Device::Link(self.original.name.clone()),
        }
    }

    /// For a message: the pod, else the record's file.
    pub(crate) fn owner(&self) -> String {
        let pod = self.details().and_then(|details| details.pod.as_ref());
        pod.map_or_else(|| self.file.clone(), |pod| format!("pod {pod}"))
    }

    pub(crate) fn has_netdev(&self) -> bool {
        !self.original.name.is_empty()
    }

    pub(crate) fn details(&self) -> Option<&Details> {
        match &self.origin {
            Origin::Ferrule(details) => Some(details),
            Origin::Go { .. } => None,
        }
    }

    pub(crate) fn link(&self) -> Option<&LinkFacts> {
        self.details()?.link.as_ref()
    }

    pub(crate) fn pin(&self) -> Option<Pin> {
        self.details()?.pin
    }

    pub(crate) fn set_pin(&mut self, pin: Pin) {
        if let Origin::Ferrule(details) = &mut self.origin {
            details.pin = Some(pin);
        }
    }

    pub(crate) fn result(&self) -> Option<&AddResult> {
        self.details()?.result.as_ref()
    }

    /// Whose it is.
    pub(crate) fn attachment(&self) -> Option<Attachment> {
        match &self.origin {
            Origin::Ferrule(details) => Some(Attachment {
                container_id: details.container_id.clone(),
                ifname: details.ifname.clone(),
                netns: Some(details.netns.clone()),
            }),
            Origin::Go { owner, .. } => owner.clone(),
        }
    }

    /// The file's name alone does not settle this: `a-b` with `c` has the same as `a` with `b-c`.
    pub(crate) fn is_of(&self, attachment: &Attachment) -> bool {
        self.file == file_name(&attachment.container_id, &attachment.ifname)
            && self.details().is_none_or(|details| details.container_id == attachment.container_id)
    }

    /// Go records no boot, and a file's time proves nothing on a node whose clock was stepped.
    pub(crate) fn predates(&self, boot_id: &str) -> bool {
        self.details().is_some_and(|details| details.boot_id != boot_id)
    }

    /// Whether its ADD has not finished. If the device's lock is free, it never will.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.details().is_some_and(|details| details.result.is_none())
    }

    pub(crate) fn is_returned(&self) -> bool {
        match &self.origin {
            Origin::Ferrule(details) => details.returned,
            Origin::Go { returned, .. } => *returned,
        }
    }

    pub(crate) fn set_stage(&mut self, stage: Stage) {
        if let Origin::Ferrule(details) = &mut self.origin
            && let Some(delegate) = &mut details.delegate
        {
            delegate.stage = stage;
        }
    }

    /// `in_pod` is the netdev as ADD leaves it.
    pub(crate) fn set_finished(&mut self, result: &AddResult, in_pod: Option<&Link>) {
        if let Origin::Ferrule(details) = &mut self.origin {
            details.result = Some(result.clone());
            if let Some(facts) = &mut details.link {
                facts.index_in_pod = in_pod.map(|link| link.index);
            }
        }
    }

    pub(crate) fn set_returned(&mut self) {
        match &mut self.origin {
            Origin::Ferrule(details) => details.returned = true,
            Origin::Go { returned, .. } => *returned = true,
        }
    }
}

impl Original {
    /// From the netdev and the PF's entry for the VF, either of which a device may lack.
    pub(crate) fn of(link: Option<&Link>, vf: Option<&Vf>) -> Self {
        Self {
            name: link.map(|link| link.name.clone()).unwrap_or_default(),
            mac: link.and_then(|link| link.mac).map(Mac),
            mtu: link.map_or(0, |link| link.mtu),
            admin_mac: vf.map(|vf| Mac(vf.mac)),
            vlan: vf.map(|vf| vf.vlan),
            tx_rate: vf.map(|vf| (vf.min_tx_rate, vf.max_tx_rate)),
            spoofchk: vf.and_then(|vf| vf.spoofchk),
            trust: vf.and_then(|vf| vf.trust),
            link_state: vf.map(|vf| vf.link_state),
        }
    }

    /// All that the PF held, in the order of restoring: mlx4 keeps a VLAN while there is a rate.
    pub(crate) fn settings(&self) -> Vec<VfSetting> {
        let settings = [
            self.tx_rate.map(|(min, max)| VfSetting::Rate { min, max }),
            self.vlan.map(VfSetting::Vlan),
            self.spoofchk.map(VfSetting::SpoofCheck),
            self.admin_mac.map(|mac| VfSetting::Mac(mac.0)),
            self.trust.map(VfSetting::Trust),
            self.link_state.map(VfSetting::LinkState),
        ];
        settings.into_iter().flatten().collect()
    }
}

impl LinkFacts {
    /// `parent` is the name of the link under a VLAN sub-interface.
    pub(crate) fn new(
        link: &Link,
        parent: Option<String>,
        siblings: Vec<String>,
        attributes: Attributes,
    ) -> Self {
        let vlan = link.vlan.clone().zip(parent).map(|(tag, parent)| SubInterface {
            parent,
            id: tag.id,
            ether_type: tag.protocol.ether_type(),
            flags: tag.flags,
            ingress_qos: tag.ingress_qos,
            egress_qos: tag.egress_qos,
        });
        Self {
            index: link.index,
            index_in_pod: None,
            kind: link.kind.clone(),
            altnames: link.altnames.clone(),
            alias: link.alias.clone(),
            up: link.up,
            promiscuous: link.promiscuous,
            all_multicast: link.all_multicast,
            siblings,
            vlan,
            attributes,
        }
    }
}

impl SubInterface {
    pub(crate) fn tag(&self) -> VlanLink {
        let Self { id, ether_type, flags, ingress_qos, egress_qos, .. } = self.clone();
        let protocol = VlanProtocol::from_ether_type(ether_type);
        VlanLink { id, protocol, flags, ingress_qos, egress_qos }
    }
}
