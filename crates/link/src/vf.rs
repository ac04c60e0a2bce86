//! A PF's table of VFs.
//!
//! Spoof checking and trust are read by hand, because the decoder takes "unsupported" for off.

use std::fmt;

use netlink_packet_route::RouteNetlinkMessage::{GetLink, SetLink};
use netlink_packet_route::link::{
    self as packet, LinkAttribute, LinkExtentMask, LinkMessage, LinkVfInfo, VfInfo,
};
use rtnetlink::packet_core::{Parseable, parse_u32};

use crate::ifinfo::{IfInfo, about};
use crate::{Netlink, Result, VlanProtocol, wire};

/// What a PF holds about one of its VFs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Vf {
    /// Its number on the PF.
    pub index: u32,
    /// The administrative MAC; all zeros when none is set.
    pub mac: [u8; 6],
    /// The tag that the PF adds and strips.
    pub vlan: VfVlan,
    /// Guaranteed rate in Mbit/s; 0 is none.
    pub min_tx_rate: u32,
    /// Rate limit in Mbit/s; 0 is none.
    pub max_tx_rate: u32,
    /// Whether forged source addresses are dropped; `None` if the driver does not say.
    pub spoofchk: Option<bool>,
    /// Whether it may do privileged things; `None` if the driver does not say.
    pub trust: Option<bool>,
    /// What its carrier follows.
    pub link_state: VfLinkState,
    /// Its counters, from [`Netlink::vfs_with_stats`]. Drivers that keep none report zeros.
    pub stats: Option<VfStats>,
}

/// A VF's port VLAN.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct VfVlan {
    /// The VLAN id; 0 is none.
    pub id: u32,
    /// The tag's priority.
    pub qos: u32,
    /// The tag's EtherType.
    pub protocol: VlanProtocol,
}

/// What a VF's carrier follows. The numbers are the kernel's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum VfLinkState {
    /// The PF's carrier.
    #[default]
    Auto = 0,
    /// Always on.
    Enable = 1,
    /// Always off.
    Disable = 2,
}

/// A VF's counters, as its PF sees them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct VfStats {
    pub rx_packets: u64,
    pub tx_packets: u64,
    pub rx_bytes: u64,
    pub tx_bytes: u64,
    pub broadcast: u64,
    pub multicast: u64,
    pub rx_dropped: u64,
    pub tx_dropped: u64,
}

/// One thing that a PF can be asked to set. Each is its own request, so a refusal names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VfSetting {
    /// The administrative MAC.
    Mac([u8; 6]),
    /// The port VLAN.
    Vlan(VfVlan),
    /// Both rates, in Mbit/s.
    Rate {
        /// The guaranteed rate; 0 is none.
        min: u32,
        /// The limit; 0 is none.
        max: u32,
    },
    /// Spoof checking.
    SpoofCheck(bool),
    /// Trust.
    Trust(bool),
    /// The link state.
    LinkState(VfLinkState),
}

impl VfVlan {
    /// The id that a driver means by `reported`. No frame may have 4095, which is mlx4's word for none.
    pub fn id_of(reported: u32) -> u32 {
        if reported == 4095 { 0 } else { reported }
    }
}

impl From<u32> for VfLinkState {
    fn from(number: u32) -> Self {
        match number {
            1 => Self::Enable,
            2 => Self::Disable,
            _ => Self::Auto,
        }
    }
}

impl fmt::Display for VfLinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Enable => "enable",
            Self::Disable => "disable",
        })
    }
}

impl Vf {
    /// Whether the VF already has this setting.
    pub fn has(&self, setting: VfSetting) -> bool {
        match setting {
            VfSetting::Mac(mac) => self.mac == mac,
            // With no tag, drivers report whichever protocol they last had.
            VfSetting::Vlan(VfVlan { id: 0, qos: 0, .. }) => {
                (self.vlan.id, self.vlan.qos) == (0, 0)
            }
            VfSetting::Vlan(vlan) => self.vlan == vlan,
            VfSetting::Rate { min, max } => (self.min_tx_rate, self.max_tx_rate) == (min, max),
            VfSetting::SpoofCheck(on) => self.spoofchk == Some(on),
            VfSetting::Trust(on) => self.trust == Some(on),
            VfSetting::LinkState(state) => self.link_state == state,
        }
    }

    /// `None` for an entry with no MAC, which the kernel always gives along with the VF's index.
    fn parse(entry: &[u8]) -> Option<Self> {
        let mut vf = Self::default();
        let mut address = None;
        // One by one, so that an attribute that cannot be decoded costs only itself.
        for raw in wire::attributes(entry) {
            match VfInfo::parse(&raw) {
                Ok(VfInfo::Mac(mac)) => address = Some(mac),
                Ok(VfInfo::Vlan(tag)) => {
                    (vf.vlan.id, vf.vlan.qos) = (VfVlan::id_of(tag.vlan_id), tag.qos)
                }
                Ok(VfInfo::VlanList(tags)) => {
                    if let Some(packet::VfVlan::Info(tag)) = tags.first() {
                        vf.vlan.protocol = VlanProtocol::from_ether_type(tag.protocol.into());
                    }
                }
                Ok(VfInfo::Rate(rate)) => {
                    (vf.min_tx_rate, vf.max_tx_rate) = (rate.min_tx_rate, rate.max_tx_rate);
                }
                Ok(VfInfo::SpoofCheck(_)) => vf.spoofchk = switch(raw.value()),
                Ok(VfInfo::Trust(_)) => vf.trust = switch(raw.value()),
                Ok(VfInfo::LinkState(link)) => vf.link_state = u32::from(link.state).into(),
                Ok(VfInfo::Stats(counters)) => vf.stats = Some(VfStats::from_counters(counters)),
                _ => {}
            }
        }
        let address = address?;
        Some(Self { index: address.vf_id, mac: *address.mac.first_chunk()?, ..vf })
    }
}

/// The setting that follows a VF's index. The kernel leaves it at -1 if the driver does not say.
fn switch(value: &[u8]) -> Option<bool> {
    match parse_u32(value.get(4..8)?) {
        Ok(u32::MAX) | Err(_) => None,
        Ok(setting) => Some(setting != 0),
    }
}

impl VfStats {
    fn from_counters(counters: Vec<packet::VfStats>) -> Self {
        let mut stats = Self::default();
        for counter in counters {
            match counter {
                packet::VfStats::RxPackets(count) => stats.rx_packets = count,
                packet::VfStats::TxPackets(count) => stats.tx_packets = count,
                packet::VfStats::RxBytes(count) => stats.rx_bytes = count,
                packet::VfStats::TxBytes(count) => stats.tx_bytes = count,
                packet::VfStats::Broadcast(count) => stats.broadcast = count,
                packet::VfStats::Multicast(count) => stats.multicast = count,
                packet::VfStats::RxDropped(count) => stats.rx_dropped = count,
                packet::VfStats::TxDropped(count) => stats.tx_dropped = count,
                _ => {}
            }
        }
        stats
    }
}

impl VfSetting {
    fn message(self, pf: u32, vf: u32) -> LinkMessage {
        let info = match self {
            Self::Mac(mac) => VfInfo::Mac(packet::VfInfoMac::new(vf, &mac)),
            // Like iproute2, use the list form only for what the older form cannot say.
            Self::Vlan(VfVlan { id, qos, protocol: VlanProtocol::Dot1Q }) => {
                VfInfo::Vlan(packet::VfInfoVlan::new(vf, id, qos))
            }
            Self::Vlan(VfVlan { id, qos, protocol }) => {
                VfInfo::VlanList(vec![packet::VfVlan::Info(packet::VfVlanInfo::new(
                    vf,
                    id,
                    qos,
                    protocol.into(),
                ))])
            }
            Self::Rate { min, max } => VfInfo::Rate(packet::VfInfoRate::new(vf, min, max)),
            Self::SpoofCheck(on) => VfInfo::SpoofCheck(packet::VfInfoSpoofCheck::new(vf, on)),
            Self::Trust(on) => VfInfo::Trust(packet::VfInfoTrust::new(vf, on)),
            Self::LinkState(state) => {
                VfInfo::LinkState(packet::VfInfoLinkState::new(vf, (state as u32).into()))
            }
        };
        about(pf, [LinkAttribute::VfInfoList(vec![LinkVfInfo(vec![info])])])
    }
}

/// Within, None if the link has no table.
pub(crate) fn parse_table(payload: &[u8]) -> Option<Option<Vec<Vf>>> {
    let parse =
        |list| wire::attributes(list).filter_map(|entry| Vf::parse(entry.value())).collect();
    Some(IfInfo::parse(payload)?.vf_list.map(parse))
}

impl Netlink {
    /// The VFs of the link `pf`. Find one by its `index`: newer kernels cut the list at 256.
    pub fn vfs(&self, pf: u32) -> Result<Vec<Vf>> {
        self.vf_table(pf).map(Option::unwrap_or_default)
    }

    /// The same, but None if its driver keeps no table. One that does leaves out a VF that is in a reset.
    pub fn vf_table(&self, pf: u32) -> Result<Option<Vec<Vf>>> {
        let mask = LinkAttribute::ExtMask(vec![LinkExtentMask::Vf, LinkExtentMask::SkipStats]);
        self.get(GetLink(about(pf, [mask])), parse_table)
    }

    /// The same with counters, which cost a firmware call per VF. Newer kernels cut this list at 128.
    pub fn vfs_with_stats(&self, pf: u32) -> Result<Vec<Vf>> {
        self.get(
            GetLink(about(pf, [LinkAttribute::ExtMask(vec![LinkExtentMask::Vf])])),
            parse_table,
        )
        .map(Option::unwrap_or_default)
    }

    /// Asks the link `pf` to change one setting of its VF number `vf`.
    pub fn set_vf(&self, pf: u32, vf: u32, setting: VfSetting) -> Result<()> {
        self.change(SetLink(setting.message(pf, vf)), 0)
    }
}
