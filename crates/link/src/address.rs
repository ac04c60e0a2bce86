use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use netlink_packet_route::RouteNetlinkMessage::{DelAddress, GetAddress, NewAddress};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use rtnetlink::AddressMessageBuilder;
use rtnetlink::packet_core::{NLM_F_CREATE, NLM_F_EXCL, Parseable};

use crate::{Netlink, Result};

/// An IP address on a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// The link's index.
    pub link: u32,
    /// The address with its prefix length.
    pub address: IpNet,
    /// Whether duplicate address detection has not yet cleared it.
    pub tentative: bool,
    /// Whether that detection found it on another host.
    pub duplicate: bool,
}

impl Address {
    fn parse(payload: &[u8]) -> Option<Self> {
        let AddressMessage { header, attributes, .. } = AddressMessage::parse(payload).ok()?;
        // On a point-to-point link IFA_ADDRESS is the peer, so IFA_LOCAL wins.
        let ip = attributes.iter().fold(None, |found, attribute| match attribute {
            AddressAttribute::Local(ip) => Some(*ip),
            AddressAttribute::Address(ip) => found.or(Some(*ip)),
            _ => found,
        })?;
        let has = |flag| header.flags.contains(flag);
        Some(Self {
            link: header.index,
            address: IpNet::new(ip, header.prefix_len).ok()?,
            tentative: has(AddressHeaderFlags::Tentative),
            duplicate: has(AddressHeaderFlags::Dadfailed),
        })
    }
}

fn message(link: u32, address: IpNet) -> AddressMessage {
    let length = address.prefix_len();
    let mut message = match address {
        IpNet::V4(net) => {
            AddressMessageBuilder::<Ipv4Addr>::new().index(link).address(net.addr(), length).build()
        }
        IpNet::V6(net) => {
            AddressMessageBuilder::<Ipv6Addr>::new().index(link).address(net.addr(), length).build()
        }
    };
    // A /31 or /32 has no broadcast address (RFC 3021).
    message
        .attributes
        .retain(|attribute| length < 31 || !matches!(attribute, AddressAttribute::Broadcast(_)));
    message
}

impl Netlink {
    /// The addresses of all links, of both families.
    pub fn addresses(&self) -> Result<Vec<Address>> {
        self.dump(&GetAddress(AddressMessage::default()), Address::parse)
    }

    /// Adds an address. If the link's `optimistic_dad` is on, IPv6's check for duplicates starts at once.
    pub fn add_address(&self, link: u32, address: IpNet) -> Result<()> {
        let mut message = message(link, address);
        message.header.flags.set(AddressHeaderFlags::Optimistic, address.addr().is_ipv6());
        self.change(NewAddress(message), NLM_F_CREATE | NLM_F_EXCL)
    }

    /// Adds an address that is usable at once, with no check for duplicates.
    pub fn add_address_without_dad(&self, link: u32, address: IpNet) -> Result<()> {
        let mut message = message(link, address);
        message.header.flags.set(AddressHeaderFlags::Nodad, address.addr().is_ipv6());
        self.change(NewAddress(message), NLM_F_CREATE | NLM_F_EXCL)
    }

    /// Removes an address.
    pub fn delete_address(&self, link: u32, address: IpNet) -> Result<()> {
        self.change(DelAddress(message(link, address)), 0)
    }
}
