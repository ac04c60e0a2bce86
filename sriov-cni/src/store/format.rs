//! A record's bytes: the Go plugin's cached config, with our own details under `ferrule`.
//!
//! Every key is optional, since older Go releases wrote fewer. Go takes `null` as unset.

use ferrule_cni::{Attachment, Mac, NetworkName};
use ferrule_ipam::HOST_LOCAL;
use ferrule_json::empty_as_none;
use ferrule_link::{VfLinkState, VfVlan, VlanProtocol};
use ferrule_pci::PciAddress;
use serde::{Deserialize, Serialize};

use crate::config::ipam::IpamType;
use crate::config::options::{Options, on_or_off};
use crate::store::record::{Details, Origin, Original, Record};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    cni_version: String,
    #[serde(deserialize_with = "empty_as_none")]
    name: Option<NetworkName>,
    ipam: IpamKeys,
    #[serde(rename = "deviceID", deserialize_with = "empty_as_none")]
    device_id: Option<PciAddress>,
    #[serde(rename = "Master")]
    master: String,
    #[serde(rename = "VFID")]
    vf: Option<u32>,

    // The options. Go's DEL restores only those that are set here.
    #[serde(rename = "MAC", deserialize_with = "empty_as_none")]
    mac: Option<Mac>,
    #[serde(rename = "MTU")]
    mtu: Option<u32>,
    vlan: Option<u32>,
    #[serde(rename = "vlanQoS")]
    vlan_qos: Option<u32>,
    vlan_proto: Option<String>,
    // Signed, because Go takes and records any number.
    #[serde(rename = "min_tx_rate")]
    min_tx_rate: Option<i64>,
    #[serde(rename = "max_tx_rate")]
    max_tx_rate: Option<i64>,
    spoofchk: Option<String>,
    trust: Option<String>,
    #[serde(rename = "link_state")]
    link_state: Option<String>,

    #[serde(rename = "OrigVfState")]
    original: OriginalKeys,
    /// Absent from the Go plugin's records.
    ferrule: Option<Box<Details>>,
    /// All that we add to one of those.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ferrule_returned: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct IpamKeys {
    r#type: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct OriginalKeys {
    #[serde(rename = "HostIFName")]
    host_ifname: String,
    #[serde(rename = "EffectiveMAC", deserialize_with = "ethernet")]
    effective_mac: Option<Mac>,
    #[serde(rename = "MTU")]
    mtu: u32,
    #[serde(rename = "AdminMAC", deserialize_with = "ethernet")]
    admin_mac: Option<Mac>,
    vlan: Option<u32>,
    #[serde(rename = "VlanQoS")]
    vlan_qos: u32,
    vlan_proto: u16,
    min_tx_rate: u32,
    max_tx_rate: Option<u32>,
    spoof_chk: Option<bool>,
    trust: Option<bool>,
    link_state: Option<u32>,
}

/// Go records the address of any kind of link, or `""`.
fn ethernet<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Mac>, D::Error> {
    Ok(String::deserialize(deserializer)?.parse().ok())
}

pub(crate) fn encode(record: &Record) -> serde_json::Result<Vec<u8>> {
    let Record { options, original, .. } = record;
    let ipam = match &record.ipam {
        IpamType::None => "",
        // Also for node-ranges: Go's DEL then runs host-local, which frees the same files.
        IpamType::Builtin => HOST_LOCAL,
        IpamType::External(plugin) => plugin,
    };
    let (ferrule, ferrule_returned) = match &record.origin {
        Origin::Ferrule(details) => (Some(details.clone()), false),
        Origin::Go { returned, .. } => (None, *returned),
    };
    serde_json::to_vec(&Keys {
        cni_version: record.cni_version.clone(),
        name: record.network.clone(),
        ipam: IpamKeys { r#type: ipam.to_owned() },
        device_id: record.device_id,
        master: record.master.clone(),
        vf: record.vf,
        mac: options.mac,
        mtu: options.mtu,
        vlan: options.vlan.map(|vlan| vlan.id),
        vlan_qos: options.vlan.map(|vlan| vlan.qos),
        vlan_proto: options.vlan.map(|vlan| vlan.protocol.to_string()),
        min_tx_rate: options.min_tx_rate.map(i64::from),
        max_tx_rate: options.max_tx_rate.map(i64::from),
        spoofchk: options.spoofchk.map(|is_on| on_or_off(is_on).to_owned()),
        trust: options.trust.map(|is_on| on_or_off(is_on).to_owned()),
        link_state: options.link_state.map(|state| state.to_string()),
        original: OriginalKeys {
            host_ifname: original.name.clone(),
            effective_mac: original.mac,
            mtu: original.mtu,
            admin_mac: original.admin_mac,
            vlan: original.vlan.map(|vlan| vlan.id),
            vlan_qos: original.vlan.map_or(0, |vlan| vlan.qos),
            vlan_proto: original.vlan.map_or(0, |vlan| vlan.protocol.ether_type()),
            min_tx_rate: original.tx_rate.map_or(0, |(min, _)| min),
            max_tx_rate: original.tx_rate.map(|(_, max)| max),
            spoof_chk: original.spoofchk,
            trust: original.trust,
            link_state: original.link_state.map(|state| state as u32),
        },
        ferrule,
        ferrule_returned,
    })
}

/// The record in the file named `file`. `None` if it is cut short or names no device.
pub(crate) fn decode(file: &str, bytes: &[u8]) -> Option<Record> {
    let keys: Keys = ferrule_json::from_slice(bytes).ok()?;
    let record = Record {
        file: file.to_owned(),
        modified: None,
        options: keys.options(),
        cni_version: keys.cni_version,
        network: keys.name,
        ipam: IpamType::named(&keys.ipam.r#type),
        device_id: keys.device_id,
        master: keys.master,
        vf: keys.vf,
        original: keys.original.into(),
        origin: match keys.ferrule {
            Some(details) => Origin::Ferrule(details),
            None => Origin::Go { owner: owner_of(file), returned: keys.ferrule_returned },
        },
    };
    (record.device_id.is_some() || record.has_netdev()).then_some(record)
}

impl Keys {
    fn options(&self) -> Options {
        let is_on = |word: &Option<String>| match word.as_deref() {
            None | Some("") => None,
            Some(word) => Some(word == "on"),
        };
        let protocol = match self.vlan_proto.as_deref() {
            Some("802.1ad") => VlanProtocol::Dot1Ad,
            _ => VlanProtocol::Dot1Q,
        };
        let is_named = |state: &VfLinkState| {
            self.link_state.as_ref().is_some_and(|name| *name == state.to_string())
        };
        let states = [VfLinkState::Auto, VfLinkState::Enable, VfLinkState::Disable];
        Options {
            vlan: self.vlan.map(|id| VfVlan { id, qos: self.vlan_qos.unwrap_or(0), protocol }),
            mac: self.mac,
            min_tx_rate: self.min_tx_rate.and_then(|rate| rate.try_into().ok()),
            max_tx_rate: self.max_tx_rate.and_then(|rate| rate.try_into().ok()),
            spoofchk: is_on(&self.spoofchk),
            trust: is_on(&self.trust),
            link_state: states.into_iter().find(is_named),
            mtu: self.mtu,
        }
    }
}

impl From<OriginalKeys> for Original {
    fn from(keys: OriginalKeys) -> Self {
        let protocol = VlanProtocol::from_ether_type(keys.vlan_proto);
        Self {
            name: keys.host_ifname,
            mac: keys.effective_mac,
            mtu: keys.mtu,
            admin_mac: keys.admin_mac,
            vlan: keys.vlan.map(|id| VfVlan {
                id: VfVlan::id_of(id),
                qos: keys.vlan_qos,
                protocol,
            }),
            tx_rate: keys.max_tx_rate.map(|max| (keys.min_tx_rate, max)),
            spoofchk: keys.spoof_chk,
            trust: keys.trust,
            link_state: keys.link_state.map(VfLinkState::from),
        }
    }
}

/// Only the file's name tells whose a Go record is, and either part of it may have dashes.
fn owner_of(file: &str) -> Option<Attachment> {
    /// The runtimes' IDs are 64 hex digits.
    const SHORTEST_RUNTIME_ID: usize = 32;
    let by_runtime = file.split_once('-').filter(|(id, _)| id.len() >= SHORTEST_RUNTIME_ID);
    let (container, ifname) = by_runtime.or(file.rsplit_once('-'))?;
    Some(Attachment {
        container_id: container.parse().ok()?,
        ifname: ifname.parse().ok()?,
        netns: None,
    })
}

#[cfg(test)]
mod tests {
    use ferrule_link::{Link, Vf};

    use super::*;

    #[test]
    fn what_go_recorded_is_what_we_record_of_the_same_vf() {
        let from_go = decode("c-net1", include_bytes!("../../tests/records/go.json")).unwrap();
        let mac = [0x5e, 0x8a, 0x63, 0xb9, 0x61, 0x5a];
        let vf = Vf { mac, spoofchk: Some(true), trust: Some(false), ..Vf::default() };
        let link = Link { name: "pf0v0".into(), mac: Some(mac), mtu: 1500, ..Link::default() };
        assert_eq!(from_go.original, Original::of(Some(&link), Some(&vf)));
        assert_eq!(from_go.original.settings().into_iter().filter(|&it| vf.has(it)).count(), 6);
    }
}
