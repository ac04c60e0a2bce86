use std::net::Ipv4Addr;

use netlink_packet_route::AddressFamily;
use netlink_packet_route::RouteNetlinkMessage::{DelNeighbour, NewNeighbour};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage,
};
use rtnetlink::packet_core::{NLM_F_CREATE, NLM_F_EXCL};

use crate::{Netlink, Result};

impl Netlink {
    /// Makes the kernel broadcast one ARP request for `target`, which must have no neighbour entry.
    /// For an address of the link itself, that is a gratuitous ARP.
    pub fn send_arp_request(&self, link: u32, target: Ipv4Addr) -> Result<()> {
        let mut entry = NeighbourMessage::default();
        entry.header.family = AddressFamily::Inet;
        entry.header.ifindex = link;
        entry.attributes.push(NeighbourAttribute::Destination(NeighbourAddress::Inet(target)));
        let mut in_use = entry.clone();
        // The kernel probes for an entry that is in use before it answers this request.
        in_use.header.flags = NeighbourFlags::Use;
        self.change(NewNeighbour(in_use), NLM_F_CREATE | NLM_F_EXCL)?;
        self.change(DelNeighbour(entry), 0)
    }
}
