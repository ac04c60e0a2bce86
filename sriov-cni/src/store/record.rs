//! The record of one attachment: the Go plugin's cached config, with our additions under `ferrule`.
//!
//! Every key is optional, since older Go releases wrote fewer. Go takes `null` as unset.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use ferrule_cni::{AddResult, Args, Attachment, ContainerId, IfName, Mac, NetworkName};
use ferrule_ipam::Owner;
use ferrule_json::empty_as_none;
use ferrule_link::{Link, Vf, VfLinkState, VfSetting, VfVlan, VlanLink, VlanProtocol};
use ferrule_pci::PciAddress;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Options;

/// What is locked, and has one holder at a time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Device {
    Function(PciAddress),
    /// A link with no PCI function, by its name on the host.
    Link(String),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(address) => address.fmt(f),
            Self::Link(name) => name.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    /// Its file's name, `<container>-<ifname>`.
    #[serde(skip)]
    pub file: String,
    #[serde(skip)]
    pub modified: Option<SystemTime>,

    pub cni_version: String,
    #[serde(deserialize_with = "empty_as_none")]
    pub name: Option<NetworkName>,
    pub ipam: IpamType,
    #[serde(rename = "deviceID", deserialize_with = "empty_as_none")]
    pub device_id: Option<PciAddress>,
    /// The PF, or with `pfOnly` the link as the config names it.
    #[serde(rename = "Master")]
    pub master: String,
    #[serde(rename = "VFID")]
    pub vf: Option<u32>,

    // The options. Go's DEL restores only those that are set here.
    #[serde(rename = "MAC", deserialize_with = "empty_as_none")]
    pub mac: Option<Mac>,
    #[serde(rename = "MTU")]
    pub mtu: Option<u32>,
    pub vlan: Option<u32>,
    #[serde(rename = "vlanQoS")]
    pub vlan_qos: Option<u32>,
    pub vlan_proto: Option<String>,
    // Signed, because Go takes and records any number.
    #[serde(rename = "min_tx_rate")]
    pub min_tx_rate: Option<i64>,
    #[serde(rename = "max_tx_rate")]
    pub max_tx_rate: Option<i64>,
    pub spoofchk: Option<String>,
    pub trust: Option<String>,
    #[serde(rename = "link_state")]
    pub link_state: Option<String>,

    #[serde(rename = "OrigVfState")]
    pub original: Original,
    /// Absent from the Go plugin's records.
    pub ferrule: Option<Additions>,
    /// [`Additions::returned`], for a record of the Go plugin's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ferrule_returned: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct IpamType {
    #[serde(rename = "type")]
    pub kind: String,
}

/// The device before ADD. What is `None` is not known, and is not restored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Original {
    /// Empty when a userspace driver has the device.
    #[serde(rename = "HostIFName")]
    pub host_ifname: String,
    #[serde(rename = "EffectiveMAC", deserialize_with = "ethernet")]
    pub effective_mac: Option<Mac>,
    #[serde(rename = "MTU")]
    pub mtu: u32,
    #[serde(rename = "AdminMAC", deserialize_with = "ethernet")]
    pub admin_mac: Option<Mac>,
    pub vlan: Option<u32>,
    #[serde(rename = "VlanQoS")]
    pub vlan_qos: u32,
    pub vlan_proto: u16,
    pub min_tx_rate: u32,
    pub max_tx_rate: Option<u32>,
    pub spoof_chk: Option<bool>,
    pub trust: Option<bool>,
    pub link_state: Option<u32>,
}

/// Go records the address of any kind of link, or `""`.
fn ethernet<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Mac>, D::Error> {
    Ok(String::deserialize(deserializer)?.parse().ok())
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Additions {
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
    /// The store, when the addresses are our own to manage.
    pub store: Option<PathBuf>,
    pub delegate: Option<Delegate>,
    /// This plugin's part of the result, once ADD has finished.
    pub result: Option<AddResult>,
    /// The device is back, and only the addresses remain to be released.
    #[serde(default)]
    pub returned: bool,
}

/// The netdev before ADD, beyond what Go records.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
}

/// How to make a VLAN sub-interface again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Serialize, Deserialize)]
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

pub(crate) fn file_name(container_id: &ContainerId, ifname: &IfName) -> String {
    format!("{container_id}-{ifname}")
}

pub(crate) fn owner(attachment: &Attachment) -> Owner {
    Owner {
        container_id: attachment.container_id.to_string(),
        ifname: attachment.ifname.to_string(),
    }
}

impl Record {
    pub(crate) fn device(&self) -> Device {
        self.device_id
            .map_or_else(|| Device::Link(self.original.host_ifname.clone()), Device::Function)
    }

    pub(crate) fn has_netdev(&self) -> bool {
        !self.original.host_ifname.is_empty()
    }

    pub(crate) fn link(&self) -> Option<&LinkFacts> {
        self.ferrule.as_ref()?.link.as_ref()
    }

    pub(crate) fn result(&self) -> Option<&AddResult> {
        self.ferrule.as_ref()?.result.as_ref()
    }

    /// Whether its ADD has not finished. If the device's lock is free, it never will.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.ferrule.as_ref().is_some_and(|ours| ours.result.is_none())
    }

    pub(crate) fn is_returned(&self) -> bool {
        self.ferrule.as_ref().map_or(self.ferrule_returned, |ours| ours.returned)
    }

    pub(crate) fn set_returned(&mut self) {
        *self.ferrule.as_mut().map_or(&mut self.ferrule_returned, |ours| &mut ours.returned) = true;
    }

    /// Go records no boot, and a file's time proves nothing on a node whose clock was stepped.
    pub(crate) fn predates(&self, boot_id: &str) -> bool {
        self.ferrule.as_ref().is_some_and(|ours| ours.boot_id != boot_id)
    }

    /// Whose it is. Of Go's record only the file's name tells, where either part may have dashes.
    pub(crate) fn attachment(&self) -> Option<Attachment> {
        /// The runtimes' IDs are 64 hex digits.
        const SHORTEST_RUNTIME_ID: usize = 32;
        if let Some(Additions { container_id, ifname, netns, .. }) = self.ferrule.clone() {
            return Some(Attachment { container_id, ifname, netns: Some(netns) });
        }
        let by_runtime =
            self.file.split_once('-').filter(|(id, _)| id.len() >= SHORTEST_RUNTIME_ID);
        let (container_id, ifname) = by_runtime.or(self.file.rsplit_once('-'))?;
        Some(Attachment {
            container_id: container_id.parse().ok()?,
            ifname: ifname.parse().ok()?,
            netns: None,
        })
    }

    pub(crate) fn set_options(&mut self, options: &Options) {
        let word = |on| if on { "on" } else { "off" }.to_owned();
        (self.mac, self.mtu) = (options.mac, options.mtu);
        self.vlan = options.vlan.map(|vlan| vlan.id);
        self.vlan_qos = options.vlan.map(|vlan| vlan.qos);
        self.vlan_proto = options.vlan.map(|vlan| vlan.protocol.to_string());
        self.min_tx_rate = options.min_tx_rate.map(i64::from);
        self.max_tx_rate = options.max_tx_rate.map(i64::from);
        (self.spoofchk, self.trust) = (options.spoofchk.map(word), options.trust.map(word));
        self.link_state = options.link_state.map(|state| state.to_string());
    }

    pub(crate) fn options(&self) -> Options {
        let is = |word: &Option<String>, wanted: &str| {
            word.as_deref().filter(|word| !word.is_empty()).map(|word| word == wanted)
        };
        let protocol = if is(&self.vlan_proto, "802.1ad") == Some(true) {
            VlanProtocol::Dot1Ad
        } else {
            VlanProtocol::Dot1Q
        };
        let states = [VfLinkState::Auto, VfLinkState::Enable, VfLinkState::Disable];
        Options {
            vlan: self.vlan.map(|id| VfVlan { id, qos: self.vlan_qos.unwrap_or(0), protocol }),
            mac: self.mac,
            min_tx_rate: self.min_tx_rate.and_then(|rate| rate.try_into().ok()),
            max_tx_rate: self.max_tx_rate.and_then(|rate| rate.try_into().ok()),
            spoofchk: is(&self.spoofchk, "on"),
            trust: is(&self.trust, "on"),
            link_state: states.into_iter().find(|state| self.link_state == Some(state.to_string())),
            mtu: self.mtu,
        }
    }
}

impl Original {
    pub(crate) fn note_link(&mut self, link: &Link) {
        (self.host_ifname, self.effective_mac, self.mtu) =
            (link.name.clone(), link.mac.map(Mac), link.mtu);
    }

    pub(crate) fn note_vf(&mut self, vf: &Vf) {
        self.admin_mac = Some(Mac(vf.mac));
        (self.vlan, self.vlan_qos, self.vlan_proto) =
            (Some(vf.vlan.id), vf.vlan.qos, vf.vlan.protocol.ether_type());
        (self.min_tx_rate, self.max_tx_rate) = (vf.min_tx_rate, Some(vf.max_tx_rate));
        (self.spoof_chk, self.trust, self.link_state) =
            (vf.spoofchk, vf.trust, Some(vf.link_state as u32));
    }

    /// All that the PF held, in the order of restoring: mlx5 wants spoof checking off before a MAC goes.
    pub(crate) fn settings(&self) -> Vec<VfSetting> {
        let protocol = VlanProtocol::from_ether_type(self.vlan_proto);
        let settings = [
            self.vlan.map(|id| VfSetting::Vlan(VfVlan { id, qos: self.vlan_qos, protocol })),
            self.spoof_chk.map(VfSetting::SpoofCheck),
            self.admin_mac.map(|mac| VfSetting::Mac(mac.0)),
            self.trust.map(VfSetting::Trust),
            self.max_tx_rate.map(|max| VfSetting::Rate { min: self.min_tx_rate, max }),
            self.link_state.map(|state| VfSetting::LinkState(state.into())),
        ];
        settings.into_iter().flatten().collect()
    }
}

impl LinkFacts {
    /// `parent` is the name of the link under a VLAN sub-interface.
    pub(crate) fn new(link: &Link, parent: Option<String>, siblings: Vec<String>) -> Self {
        let Link { index, kind, altnames, alias, up, promiscuous, all_multicast, vlan, .. } =
            link.clone();
        let vlan = vlan.zip(parent).map(
            |(VlanLink { id, protocol, flags, ingress_qos, egress_qos }, parent)| SubInterface {
                parent,
                id,
                ether_type: protocol.ether_type(),
                flags,
                ingress_qos,
                egress_qos,
            },
        );
        Self {
            index,
            index_in_pod: None,
            kind,
            altnames,
            alias,
            up,
            promiscuous,
            all_multicast,
            siblings,
            vlan,
        }
    }
}

impl SubInterface {
    pub(crate) fn tag(&self) -> VlanLink {
        let Self { id, ether_type, flags, ingress_qos, egress_qos, .. } = self.clone();
        VlanLink {
            id,
            protocol: VlanProtocol::from_ether_type(ether_type),
            flags,
            ingress_qos,
            egress_qos,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_go_wrote_is_what_we_write_for_the_same_vf() {
        let mut from_go: Value =
            serde_json::from_str(include_str!("../../tests/records/go.json")).unwrap();
        let read: Record = ferrule_json::from_value(&from_go).unwrap();
        let mac = [0x5e, 0x8a, 0x63, 0xb9, 0x61, 0x5a];
        let vf = Vf { mac, spoofchk: Some(true), trust: Some(false), ..Vf::default() };
        assert!(read.original.settings().iter().filter(|&&setting| vf.has(setting)).count() == 6);

        let mut ours = Record { original: Original::default(), ..read.clone() };
        ours.set_options(&read.options());
        ours.original.note_vf(&vf);
        ours.original.note_link(&Link {
            name: "pf0v0".into(),
            mac: Some(mac),
            mtu: 1500,
            ..Link::default()
        });
        let mut ours = serde_json::json!(ours);
        // Go's DEL reads neither of its two keys, and takes our nulls as absent.
        for record in [&mut ours, &mut from_go] {
            let is_read = |key: &str| !["type", "runtimeConfig"].contains(&key);
            record.as_object_mut().unwrap().retain(|key, value| is_read(key) && !value.is_null());
        }
        assert_eq!(ours, from_go);
    }
}
