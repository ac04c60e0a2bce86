//! The kinds of frame that the checks put on the cable, and whether the rig carries each.

use std::fmt;

use ferrule_cni::Mac;

use crate::wire::{BROADCAST, Flow, Tag, own_mac};

/// The VLAN that tests put a pod on, and one that it must stay out of.
pub(crate) const VLAN: u16 = 100;
pub(crate) const OTHER_VLAN: u16 = 200;
/// Addresses that no check uses, so that a switch learns nothing from them that could mislead one.
const STRANGER: Mac = own_mac(0x0c);
const NOBODY: Mac = own_mac(0x0d);
pub(super) const GROUP: Mac = Mac([0x01, 0x00, 0x5e, 0x42, 0x05, 0x06]);
/// Larger than any frame that is not about size.
const SMALL: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Unicast,
    Broadcast,
    Multicast,
    UnknownUnicast,
    OtherSource,
    FullSize,
    Vlan,
    OtherVlan,
    Qinq,
}

/// Frames of one kind, sent one way between the PF itself and the peer.
#[derive(Debug, Clone)]
pub(crate) struct Crossing {
    pub kind: Kind,
    /// From the PF to the peer.
    pub outward: bool,
    /// Whether all arrived as they were sent.
    pub carried: bool,
    pub observed: String,
}

impl Kind {
    pub(super) const ALL: [Self; 9] = [
        Self::Unicast,
        Self::Broadcast,
        Self::Multicast,
        Self::OtherSource,
        Self::FullSize,
        Self::UnknownUnicast,
        Self::Vlan,
        Self::OtherVlan,
        Self::Qinq,
    ];

    /// Whether a port drops it unless it is promiscuous.
    pub(super) fn is_filtered(self) -> bool {
        matches!(self, Self::UnknownUnicast | Self::Vlan | Self::OtherVlan | Self::Qinq)
    }

    /// Makes plain unicast into this kind.
    pub(super) fn shape(self, flow: Flow, mtu: usize) -> Flow {
        match self {
            Self::Unicast => flow,
            Self::Broadcast => flow.destination(BROADCAST),
            Self::Multicast => flow.destination(GROUP),
            Self::UnknownUnicast => flow.destination(NOBODY),
            Self::OtherSource => flow.source(STRANGER),
            Self::FullSize => flow.payload(mtu),
            Self::Vlan => flow.tag(Tag { priority: 5, ..Tag::customer(VLAN) }),
            Self::OtherVlan => flow.tag(Tag::customer(OTHER_VLAN)),
            Self::Qinq => flow.tag(Tag::service(VLAN)).tag(Tag::customer(OTHER_VLAN)),
        }
    }

    /// Whether a rig that loses this kind would lose `flow`, which has `tags` on the cable.
    pub(super) fn bears_on(self, flow: &Flow, tags: &[Tag]) -> bool {
        let (to, outer) = (flow.frame.destination, tags.first());
        let is_service = outer.is_some_and(|&tag| tag.ether_type == Tag::service(0).ether_type);
        match self {
            Self::Unicast => true,
            Self::Broadcast => to == BROADCAST,
            Self::Multicast => to != BROADCAST && to.is_multicast(),
            Self::UnknownUnicast => to != flow.to.mac && !to.is_multicast(),
            Self::OtherSource => flow.frame.source != flow.from.mac,
            Self::FullSize => flow.frame.payload > SMALL,
            Self::Vlan => !is_service && outer.is_some_and(|tag| tag.id != OTHER_VLAN),
            Self::OtherVlan => !is_service && outer.is_some_and(|tag| tag.id == OTHER_VLAN),
            Self::Qinq => is_service,
        }
    }
}

impl fmt::Display for Crossing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Unicast => f.write_str("unicast"),
            Kind::Broadcast => f.write_str("broadcast"),
            Kind::Multicast => f.write_str("multicast"),
            Kind::UnknownUnicast => f.write_str("unicast for an unknown address"),
            Kind::OtherSource => f.write_str("frames with another source"),
            Kind::FullSize => f.write_str("full-size frames"),
            Kind::Vlan => write!(f, "VLAN {VLAN} with a priority"),
            Kind::OtherVlan => write!(f, "VLAN {OTHER_VLAN}"),
            Kind::Qinq => f.write_str("802.1ad"),
        }?;
        f.write_str(if self.outward { " to the peer" } else { " from the peer" })
    }
}
