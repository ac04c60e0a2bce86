//! The message that describes a link, and with it the link's VFs.
//!
//! The VF list is cut out by hand. Its 16-bit length wraps from 222 VFs with counters, and the
//! decoder would trust that length.

use netlink_packet_route::link::{LinkAttribute, LinkHeader, LinkMessage};
use rtnetlink::LinkUnspec;
use rtnetlink::packet_core::{Emitable, NLA_HEADER_SIZE};

use crate::wire::{self, Attribute};

// From linux/if_link.h.
const IFLA_VFINFO_LIST: u16 = 22;
const IFLA_VF_INFO: u16 = 1;

/// A link's message, with its attributes not yet decoded.
pub(crate) struct IfInfo<'a> {
    pub header: LinkHeader,
    /// All but the VF list.
    pub attributes: Vec<Attribute<'a>>,
    /// The VF list's entries, one after another. None if the driver keeps no list.
    pub vf_list: Option<&'a [u8]>,
}

impl<'a> IfInfo<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Option<Self> {
        let header = LinkHeader::parse(payload).ok()?;
        let mut rest = wire::after(payload, header.buffer_len());
        let mut info = Self { header, attributes: Vec::new(), vf_list: None };
        loop {
            let may_wrap = rest.len() > usize::from(u16::MAX);
            if may_wrap && Attribute::new(rest).kind() == IFLA_VFINFO_LIST {
                let (entries, after) = split_entries(&rest[NLA_HEADER_SIZE..]);
                (info.vf_list, rest) = (Some(entries), after);
            }
            let Ok(attribute) = Attribute::new_checked(rest) else { return Some(info) };
            let length = usize::from(attribute.length());
            match attribute.kind() {
                IFLA_VFINFO_LIST => info.vf_list = Some(&rest[NLA_HEADER_SIZE..length]),
                _ => info.attributes.push(attribute),
            }
            rest = wire::after(rest, length);
        }
    }
}

/// Splits a VF list of unknown length from what follows it. Its entries are intact, and no
/// attribute that the kernel puts after the list has their kind, so the list ends where they do.
fn split_entries(bytes: &[u8]) -> (&[u8], &[u8]) {
    let entries = wire::attributes(bytes).take_while(|entry| entry.kind() == IFLA_VF_INFO);
    let rest = entries.fold(bytes, |rest, entry| wire::after(rest, entry.length().into()));
    bytes.split_at(bytes.len() - rest.len())
}

/// A message about the link `index`; 0 leaves it to the attributes to say which.
pub(crate) fn about(
    index: u32,
    attributes: impl IntoIterator<Item = LinkAttribute>,
) -> LinkMessage {
    let mut message = LinkUnspec::new_with_index(index).build();
    message.attributes.extend(attributes);
    message
}
