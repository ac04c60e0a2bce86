//! What else a link's user can change, and which outlasts a move to another namespace.
//!
//! The values are kept as the kernel gave them, since all that is done with one is to give it back.

use std::collections::BTreeMap;

use netlink_packet_route::RouteNetlinkMessage::{GetLink, SetLink};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use rtnetlink::packet_core::{DefaultNla, Emitable};

use crate::ifinfo::{IfInfo, about};
use crate::link::without_stats;
use crate::{Link, Netlink, Result, tuning, wire};

/// Values by name. One that the kernel or the driver does not have is left out.
pub type Attributes = BTreeMap<String, Vec<u32>>;

/// The flags that `__dev_change_flags` takes, but for those that [`Link`] has.
const FLAGS: LinkFlags = LinkFlags::Debug
    .union(LinkFlags::Notrailers)
    .union(LinkFlags::Noarp)
    .union(LinkFlags::Multicast)
    .union(LinkFlags::Portsel)
    .union(LinkFlags::Automedia)
    .union(LinkFlags::Dynamic);

// From linux/if_link.h. Each is one number of this many bytes, or with 1 a list of bytes.
const NETLINK: [(&str, u16, usize); 10] = [
    ("broadcast", 2, 1),
    ("txqueuelen", 13, 4),
    ("mode", 17, 1),
    ("group", 27, 4),
    ("protodown", 39, 1),
    ("gso_max_segs", 40, 4),
    ("gso_max_size", 41, 4),
    ("gro_max_size", 58, 4),
    ("gso_ipv4_max_size", 63, 4),
    ("gro_ipv4_max_size", 64, 4),
];
const IFLA_XDP: u16 = 43;
const IFLA_XDP_FD: u16 = 1;
const IFLA_XDP_ATTACHED: u16 = 2;
const IFLA_XDP_FLAGS: u16 = 3;
/// In the stack, in the driver, and on the card.
const XDP_MODES: [u32; 3] = [2, 4, 8];

impl Netlink {
    /// Reads them.
    pub fn attributes(&self, link: &Link) -> Result<Attributes> {
        let mut all = self.get(GetLink(about(link.index, [without_stats()])), parse)?;
        all.extend(tuning::read(self, &link.name));
        Ok(all)
    }

    /// Gives back a value that [`attributes`](Self::attributes) has read. An XDP program and new steering rules
    /// are removed, and the RSS table becomes the default one.
    pub fn set_attribute(&self, link: &Link, name: &str, value: &[u32]) -> Result<()> {
        let mut message = about(link.index, []);
        if let Some(&(_, kind, width)) = NETLINK.iter().find(|it| it.0 == name) {
            let bytes = |word: &u32| {
                if width == 1 { vec![word.to_le_bytes()[0]] } else { word.to_ne_bytes().into() }
            };
            message.attributes.push(raw(kind, value.iter().flat_map(bytes).collect()));
            return self.change(SetLink(message), 0);
        }
        match (name, value) {
            ("flags", &[flags]) => {
                message.header.flags = LinkFlags::from_bits_retain(flags);
                message.header.change_mask = FLAGS;
                self.change(SetLink(message), 0)
            }
            // A driver refuses a mode that it does not have.
            ("xdp", [0]) => {
                let outcomes =
                    XDP_MODES.map(|mode| self.change(SetLink(detach_xdp(link, mode)), 0));
                let is_gone = self.attributes(link)?.get(name).is_some_and(|now| now == value);
                outcomes.into_iter().filter(|_| !is_gone).collect()
            }
            _ => tuning::write(self, &link.name, name, value),
        }
    }
}

fn parse(payload: &[u8]) -> Option<Attributes> {
    let IfInfo { header, attributes, .. } = IfInfo::parse(payload)?;
    let mut all = Attributes::from([("flags".into(), vec![(header.flags & FLAGS).bits()])]);
    let bytes = |value: &[u8]| value.iter().copied().map(u32::from).collect();
    for attribute in &attributes {
        let value = attribute.value();
        all.extend(match NETLINK.iter().find(|it| it.1 == attribute.kind()) {
            Some(&(name, _, 1)) => Some((name.into(), bytes(value))),
            Some(&(name, ..)) => {
                value.try_into().ok().map(|it| (name.into(), vec![u32::from_ne_bytes(it)]))
            }
            None if attribute.kind() == IFLA_XDP => wire::each(value, IFLA_XDP_ATTACHED)
                .next()
                .map(|it| ("xdp".into(), bytes(it.value()))),
            None => None,
        });
    }
    Some(all)
}

fn detach_xdp(link: &Link, mode: u32) -> LinkMessage {
    let parts = [(IFLA_XDP_FD, (-1_i32).to_ne_bytes()), (IFLA_XDP_FLAGS, mode.to_ne_bytes())];
    let parts = parts.map(|(kind, value)| DefaultNla::new(kind, value.into()));
    let mut nested = vec![0; parts.as_slice().buffer_len()];
    parts.as_slice().emit(&mut nested);
    about(link.index, [raw(IFLA_XDP, nested)])
}

fn raw(kind: u16, value: Vec<u8>) -> LinkAttribute {
    LinkAttribute::Other(DefaultNla::new(kind, value))
}
