//! The message that describes a link, and with it the link's VFs.

use netlink_packet_route::link::{LinkAttribute, LinkMessage};
use rtnetlink::LinkUnspec;

use crate::wire::{self, ATTRIBUTE_HEADER, Attributes};

// From linux/if_link.h.
pub(crate) const IFINFOMSG_SIZE: usize = 16;
pub(crate) const IFLA_VFINFO_LIST: u16 = 22;
pub(crate) const IFLA_VF_INFO: u16 = 1;

/// A message about the link `index`; 0 leaves it to the attributes to say which.
pub(crate) fn about(
    index: u32,
    attributes: impl IntoIterator<Item = LinkAttribute>,
) -> LinkMessage {
    let mut message = LinkUnspec::new_with_index(index).build();
    message.attributes.extend(attributes);
    message
}

/// A link's attributes, with the VF list whole even where its 16-bit length has wrapped.
///
/// That happens from 222 VFs with counters. The entries are intact, and no attribute that the
/// kernel puts after the list has their kind, so the list ends where they do.
pub(crate) fn link_attributes(bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let mut rest = Attributes(bytes);
    std::iter::from_fn(move || {
        if rest.0.len() <= usize::from(u16::MAX)
            || wire::u16_at(rest.0, 2) != Some(IFLA_VFINFO_LIST)
        {
            return rest.next();
        }
        let list = &rest.0[ATTRIBUTE_HEADER..];
        rest = Attributes(list);
        while rest.clone().next().is_some_and(|(kind, _)| kind == IFLA_VF_INFO) {
            rest.next();
        }
        Some((IFLA_VFINFO_LIST, &list[..list.len() - rest.0.len()]))
    })
}
