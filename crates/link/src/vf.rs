//! A PF's table of VFs.

use std::fmt;

use netlink_packet_route::RouteNetlinkMessage::{GetLink, SetLink};
use netlink_packet_route::link::{
    self as packet, LinkAttribute, LinkExtentMask, LinkMessage, LinkVfInfo, VfInfo,
};

use crate::ifinfo::{IFINFOMSG_SIZE, IFLA_VFINFO_LIST, about, link_attributes};
use crate::wire::{self, Attributes};
use crate::{Netlink, Result, VlanProtocol};

// From linux/if_link.h.
const IFLA_VF_MAC: u16 = 1;
const IFLA_VF_VLAN: u16 = 2;
const IFLA_VF_SPOOFCHK: u16 = 4;
const IFLA_VF_LINK_STATE: u16 = 5;
const IFLA_VF_RATE: u16 = 6;
const IFLA_VF_STATS: u16 = 8;
const IFLA_VF_TRUST: u16 = 9;
const IFLA_VF_VLAN_LIST: u16 = 12;
const IFLA_VF_VLAN_INFO: u16 = 1;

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

    fn parse(entry: &[u8]) -> Option<Self> {
        let get = |kind| Attributes(entry).get(kind);
        // Each value is a struct of 32-bit words, the first of which is the VF's index.
        let word = |kind, n: usize| get(kind).and_then(|value| wire::u32_at(value, 4 * n));
        let switch =
            |kind| word(kind, 1).filter(|&value| value != u32::MAX).map(|value| value != 0);
        let tag = get(IFLA_VF_VLAN_LIST).and_then(|list| Attributes(list).get(IFLA_VF_VLAN_INFO));
        Some(Self {
            index: word(IFLA_VF_MAC, 0)?,
            mac: wire::array(get(IFLA_VF_MAC)?, 4)?,
            vlan: VfVlan {
                id: word(IFLA_VF_VLAN, 1).unwrap_or(0),
                qos: word(IFLA_VF_VLAN, 2).unwrap_or(0),
                protocol: VlanProtocol::parse(tag.unwrap_or_default(), 12),
            },
            min_tx_rate: word(IFLA_VF_RATE, 1).unwrap_or(0),
            max_tx_rate: word(IFLA_VF_RATE, 2).unwrap_or(0),
            spoofchk: switch(IFLA_VF_SPOOFCHK),
            trust: switch(IFLA_VF_TRUST),
            link_state: word(IFLA_VF_LINK_STATE, 1).unwrap_or(0).into(),
            stats: get(IFLA_VF_STATS).map(VfStats::parse),
        })
    }
}

impl VfStats {
    fn parse(list: &[u8]) -> Self {
        let counter = |kind| {
            Attributes(list).get(kind).and_then(|v| wire::array(v, 0)).map_or(0, u64::from_ne_bytes)
        };
        // In the order of IFLA_VF_STATS_*, where 6 is padding.
        let [
            rx_packets,
            tx_packets,
            rx_bytes,
            tx_bytes,
            broadcast,
            multicast,
            rx_dropped,
            tx_dropped,
        ] = [0, 1, 2, 3, 4, 5, 7, 8].map(counter);
        Self {
            rx_packets,
            tx_packets,
            rx_bytes,
            tx_bytes,
            broadcast,
            multicast,
            rx_dropped,
            tx_dropped,
        }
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

pub(crate) fn parse_table(payload: &[u8]) -> Option<Vec<Vf>> {
    let list =
        link_attributes(payload.get(IFINFOMSG_SIZE..)?).find(|&(kind, _)| kind == IFLA_VFINFO_LIST);
    Some(
        list.into_iter()
            .flat_map(|(_, list)| Attributes(list))
            .filter_map(|(_, entry)| Vf::parse(entry))
            .collect(),
    )
}

impl Netlink {
    /// The VFs of the link `pf`. Find one by its `index`: newer kernels cut the list at 256.
    pub fn vfs(&self, pf: u32) -> Result<Vec<Vf>> {
        let mask = LinkAttribute::ExtMask(vec![LinkExtentMask::Vf, LinkExtentMask::SkipStats]);
        self.get(GetLink(about(pf, [mask])), parse_table)
    }

    /// The same with counters, which cost a firmware call per VF. Newer kernels cut this list at 128.
    pub fn vfs_with_stats(&self, pf: u32) -> Result<Vec<Vf>> {
        self.get(
            GetLink(about(pf, [LinkAttribute::ExtMask(vec![LinkExtentMask::Vf])])),
            parse_table,
        )
    }

    /// Asks the link `pf` to change one setting of its VF number `vf`.
    pub fn set_vf(&self, pf: u32, vf: u32, setting: VfSetting) -> Result<()> {
        self.change(SetLink(setting.message(pf, vf)), 0)
    }
}
