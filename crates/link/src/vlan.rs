//! VLAN tags and sub-interfaces.

use std::fmt;

use netlink_packet_route::link::{
    self as packet, InfoData, InfoKind, InfoVlan, LinkAttribute, LinkInfo, VlanFlags,
    VlanQosMapping,
};

use crate::wire::{self, Attributes};

// From linux/if_link.h.
const IFLA_VLAN_ID: u16 = 1;
const IFLA_VLAN_FLAGS: u16 = 2;
const IFLA_VLAN_EGRESS_QOS: u16 = 3;
const IFLA_VLAN_INGRESS_QOS: u16 = 4;
const IFLA_VLAN_PROTOCOL: u16 = 5;

/// The kind of a VLAN tag.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum VlanProtocol {
    /// 802.1Q, a customer tag.
    #[default]
    Dot1Q,
    /// 802.1ad, a service tag.
    Dot1Ad,
}

/// All that defines a VLAN sub-interface, besides its parent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VlanLink {
    /// The VLAN id.
    pub id: u16,
    /// The tag's EtherType.
    pub protocol: VlanProtocol,
    /// `VLAN_FLAG_*` bits, or the kernel's default.
    pub flags: Option<u32>,
    /// Pairs of a received tag's priority and the packet priority that it becomes.
    pub ingress_qos: Vec<(u32, u32)>,
    /// Pairs of a packet priority and the tag priority that it is sent with.
    pub egress_qos: Vec<(u32, u32)>,
}

impl VlanProtocol {
    /// The EtherType, in host order.
    pub fn ether_type(self) -> u16 {
        match self {
            Self::Dot1Q => 0x8100,
            Self::Dot1Ad => 0x88a8,
        }
    }

    /// The protocol with this EtherType. Drivers that know only 802.1Q may report 0.
    pub fn from_ether_type(ether_type: u16) -> Self {
        if ether_type == Self::Dot1Ad.ether_type() { Self::Dot1Ad } else { Self::Dot1Q }
    }

    pub(crate) fn parse(bytes: &[u8], at: usize) -> Self {
        Self::from_ether_type(wire::array(bytes, at).map_or(0, u16::from_be_bytes))
    }
}

impl From<VlanProtocol> for packet::VlanProtocol {
    fn from(protocol: VlanProtocol) -> Self {
        protocol.ether_type().into()
    }
}

impl fmt::Display for VlanProtocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Dot1Q => "802.1q",
            Self::Dot1Ad => "802.1ad",
        })
    }
}

impl VlanLink {
    pub(crate) fn parse(data: &[u8]) -> Option<Self> {
        let get = |kind| Attributes(data).get(kind);
        let pairs = |kind| {
            let pair = |(_, value)| Some((wire::u32_at(value, 0)?, wire::u32_at(value, 4)?));
            Attributes(get(kind).unwrap_or_default()).filter_map(pair).collect()
        };
        Some(Self {
            id: wire::u16_at(get(IFLA_VLAN_ID)?, 0)?,
            protocol: VlanProtocol::parse(get(IFLA_VLAN_PROTOCOL)?, 0),
            flags: get(IFLA_VLAN_FLAGS).and_then(|value| wire::u32_at(value, 0)),
            ingress_qos: pairs(IFLA_VLAN_INGRESS_QOS),
            egress_qos: pairs(IFLA_VLAN_EGRESS_QOS),
        })
    }

    pub(crate) fn info(&self) -> LinkAttribute {
        let map = |pairs: &[(u32, u32)]| {
            pairs.iter().map(|&(from, to)| VlanQosMapping::Mapping(from, to)).collect()
        };
        let mut data = vec![
            InfoVlan::Id(self.id),
            InfoVlan::Protocol(self.protocol.into()),
            InfoVlan::IngressQos(map(&self.ingress_qos)),
            InfoVlan::EgressQos(map(&self.egress_qos)),
        ];
        // The kernel refuses a mask with bits that it does not know, and starts with only bit 0 set.
        let flags = |bits| {
            InfoVlan::Flags((
                VlanFlags::from_bits_retain(bits),
                VlanFlags::from_bits_retain(bits | 1),
            ))
        };
        data.extend(self.flags.map(flags));
        LinkAttribute::LinkInfo(vec![
            LinkInfo::Kind(InfoKind::Vlan),
            LinkInfo::Data(InfoData::Vlan(data)),
        ])
    }
}
