//! VLAN tags and sub-interfaces.

use std::fmt;

use netlink_packet_route::link::{
    self as packet, InfoVlan, LinkMessage, VlanFlags, VlanQosMapping,
};
use rtnetlink::packet_core::Parseable;
use rtnetlink::{LinkVlan, QosMapping};

use crate::builder::Builder;
use crate::wire;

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
    pub(crate) fn parse(data: &[u8]) -> Self {
        let pairs = |mappings: Vec<VlanQosMapping>| {
            let pair = |mapping| match mapping {
                VlanQosMapping::Mapping(from, to) => Some((from, to)),
                _ => None,
            };
            mappings.into_iter().filter_map(pair).collect()
        };
        let mut vlan = Self::default();
        for info in wire::attributes(data).flat_map(|raw| InfoVlan::parse(&raw)) {
            match info {
                InfoVlan::Id(id) => vlan.id = id,
                InfoVlan::Protocol(tag) => {
                    vlan.protocol = VlanProtocol::from_ether_type(tag.into())
                }
                InfoVlan::Flags((flags, _mask)) => vlan.flags = Some(flags.bits()),
                InfoVlan::IngressQos(mappings) => vlan.ingress_qos = pairs(mappings),
                InfoVlan::EgressQos(mappings) => vlan.egress_qos = pairs(mappings),
                _ => {}
            }
        }
        vlan
    }

    pub(crate) fn message(&self, name: &str, parent: u32) -> LinkMessage {
        let mapping = |&(from, to): &(u32, u32)| QosMapping { from, to };
        LinkVlan::new(name, parent, self.id)
            .protocol(self.protocol.into())
            .qos(self.ingress_qos.iter().map(mapping), self.egress_qos.iter().map(mapping))
            // The kernel refuses a mask with bits that it does not know, and starts with one set.
            .maybe(self.flags.map(VlanFlags::from_bits_retain), |link, flags| {
                link.flags(flags, flags | VlanFlags::ReorderHdr)
            })
            .build()
    }
}
