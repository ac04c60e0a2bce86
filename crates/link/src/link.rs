//! Links: reading, changing, making and deleting them.
//!
//! Names are read by hand, because the decoder refuses one that is not UTF-8. So is the kind: the
//! decoder drops it with any part of a bond's or bridge's data that it cannot read, and a link
//! with no kind passes for hardware.

use std::os::fd::{AsFd, AsRawFd};

use netlink_packet_route::RouteNetlinkMessage::{
    DelLink, DelLinkProp, GetLink, NewLink, NewLinkProp, SetLink,
};
use netlink_packet_route::link::{LinkAttribute, LinkExtentMask, LinkFlags, LinkMessage, Prop};
use rtnetlink::packet_core::{
    NLM_F_APPEND, NLM_F_CREATE, NLM_F_EXCL, ParseableParametrized, parse_u16,
};
use rtnetlink::{LinkMessageBuilder, LinkUnspec, LinkVeth};
use rustix::io::Errno;

use crate::builder::Builder;
use crate::ifinfo::{IfInfo, about};
use crate::{Netlink, Netns, Result, VlanLink, wire};

// From linux/if_link.h and linux/if.h.
const IFLA_IFNAME: u16 = 3;
const IFLA_LINKINFO: u16 = 18;
const IFLA_IFALIAS: u16 = 20;
const IFLA_PROP_LIST: u16 = 52;
const IFLA_ALT_IFNAME: u16 = 53;
const IFLA_INFO_KIND: u16 = 1;
const IFLA_INFO_DATA: u16 = 2;
const MAX_NAME: usize = 15;
const MAX_ALTNAME: usize = 127;

/// A network interface, as the kernel reported it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Link {
    /// Its index, which may change when it moves to another namespace.
    pub index: u32,
    /// Its name. Bytes that are not UTF-8 are replaced.
    pub name: String,
    /// Its alternative names, which share one name space with the names of all links.
    pub altnames: Vec<String>,
    /// Its description, or empty.
    pub alias: String,
    /// `veth`, `vlan`, `bond` and so on; hardware has none.
    pub kind: Option<String>,
    /// An `ARPHRD_*` number, such as [`Link::ETHERNET`].
    pub link_type: u16,
    /// Its current address, if that has six bytes.
    pub mac: Option<[u8; 6]>,
    /// The address that it came with.
    pub permanent_mac: Option<[u8; 6]>,
    /// Its MTU.
    pub mtu: u32,
    /// The largest MTU that its driver takes, if it says.
    pub max_mtu: Option<u32>,
    /// Whether it is administratively up.
    pub up: bool,
    /// Whether it is up and has carrier.
    pub carrier: bool,
    /// Whether the kernel has acted on that carrier, so that frames are sent and not dropped.
    pub running: bool,
    /// Whether promiscuous mode was asked for.
    pub promiscuous: bool,
    /// Whether all multicast was asked for.
    pub all_multicast: bool,
    /// The bond or bridge that it is a port of.
    pub master: Option<u32>,
    /// The link that it is stacked on, or a veth's peer, when that is in the same namespace.
    pub parent: Option<u32>,
    /// The same when it is in another namespace, where alone the index has a meaning.
    pub foreign_parent: Option<u32>,
    /// Its device's bus address. Older kernels do not say: [`Netlink::bus_address`] always knows.
    pub device: Option<String>,
    /// Its tag, if it is a VLAN sub-interface.
    pub vlan: Option<VlanLink>,
}

impl Link {
    /// The `link_type` of Ethernet.
    pub const ETHERNET: u16 = 1;
    /// The `link_type` of InfiniBand.
    pub const INFINIBAND: u16 = 32;

    pub(crate) fn parse(payload: &[u8]) -> Option<Self> {
        let IfInfo { header, attributes, .. } = IfInfo::parse(payload)?;
        let mut link = Self {
            index: header.index,
            // The decoder turns a type that it does not know into `ARPHRD_VOID`.
            link_type: parse_u16(&payload[2..4]).ok()?,
            up: header.flags.contains(LinkFlags::Up),
            carrier: header.flags.contains(LinkFlags::LowerUp),
            running: header.flags.contains(LinkFlags::Running),
            promiscuous: header.flags.contains(LinkFlags::Promisc),
            all_multicast: header.flags.contains(LinkFlags::Allmulti),
            ..Self::default()
        };
        let nonzero = |number: u32| (number != 0).then_some(number);
        let mut parent_is_foreign = false;
        // One by one, so that an attribute that cannot be decoded costs only itself.
        for raw in attributes {
            match raw.kind() {
                IFLA_IFNAME => link.name = wire::text(raw.value()),
                IFLA_IFALIAS => link.alias = wire::text(raw.value()),
                IFLA_PROP_LIST => link.altnames = altnames(raw.value()),
                IFLA_LINKINFO => (link.kind, link.vlan) = kind_and_vlan(raw.value()),
                _ => match LinkAttribute::parse_with_param(&raw, header.interface_family) {
                    Ok(LinkAttribute::Address(mac)) => link.mac = mac.try_into().ok(),
                    Ok(LinkAttribute::PermAddress(mac)) => link.permanent_mac = mac.try_into().ok(),
                    Ok(LinkAttribute::Mtu(mtu)) => link.mtu = mtu,
                    Ok(LinkAttribute::MaxMtu(mtu)) => link.max_mtu = nonzero(mtu),
                    Ok(LinkAttribute::Controller(index)) => link.master = nonzero(index),
                    Ok(LinkAttribute::Link(index)) => link.parent = nonzero(index),
                    Ok(LinkAttribute::LinkNetNsId(_)) => parent_is_foreign = true,
                    Ok(LinkAttribute::ParentDevName(address)) => link.device = Some(address),
                    _ => {}
                },
            }
        }
        if parent_is_foreign {
            link.foreign_parent = link.parent.take();
        }
        Some(link)
    }
}

fn altnames(properties: &[u8]) -> Vec<String> {
    wire::each(properties, IFLA_ALT_IFNAME).map(|name| wire::text(name.value())).collect()
}

fn kind_and_vlan(info: &[u8]) -> (Option<String>, Option<VlanLink>) {
    let kind = wire::text_of(info, IFLA_INFO_KIND);
    let vlan = match (kind.as_deref(), wire::each(info, IFLA_INFO_DATA).next()) {
        (Some("vlan"), Some(data)) => Some(VlanLink::parse(data.value())),
        _ => None,
    };
    (kind, vlan)
}

/// Changes to one link, sent as one request.
///
/// The kernel applies them in the order namespace, MAC, MTU, name, alias, flags. It stops at the
/// first failure and undoes nothing. A move takes the link down and drops its addresses and routes.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct LinkChange<'a> {
    netns: Option<&'a Netns>,
    mac: Option<[u8; 6]>,
    mtu: Option<u32>,
    name: Option<&'a str>,
    alias: Option<&'a str>,
    up: Option<bool>,
    promiscuous: Option<bool>,
    all_multicast: Option<bool>,
}

impl<'a> LinkChange<'a> {
    /// Changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the link. Look it up again afterwards: its index changes if that is taken there.
    pub fn netns(self, netns: &'a Netns) -> Self {
        Self { netns: Some(netns), ..self }
    }

    /// Sets its MAC address.
    pub fn mac(self, mac: [u8; 6]) -> Self {
        Self { mac: Some(mac), ..self }
    }

    /// Sets its MTU.
    pub fn mtu(self, mtu: u32) -> Self {
        Self { mtu: Some(mtu), ..self }
    }

    /// Renames it. With a move, its old name need not be free in the new namespace.
    pub fn name(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// Sets its description; an empty one removes it.
    pub fn alias(self, alias: &'a str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    /// Sets it up or down.
    pub fn up(self, up: bool) -> Self {
        Self { up: Some(up), ..self }
    }

    /// Turns promiscuous mode on or off.
    pub fn promiscuous(self, on: bool) -> Self {
        Self { promiscuous: Some(on), ..self }
    }

    /// Turns reception of all multicast on or off.
    pub fn all_multicast(self, on: bool) -> Self {
        Self { all_multicast: Some(on), ..self }
    }

    fn message(&self, index: u32) -> LinkMessage {
        LinkUnspec::new_with_index(index)
            .maybe(self.netns, |link, netns| link.setns_by_fd(netns.as_fd().as_raw_fd()))
            .maybe(self.mac, |link, mac| link.address(mac.into()))
            .maybe(self.mtu, LinkMessageBuilder::mtu)
            .maybe(self.name, LinkMessageBuilder::name)
            .maybe(self.alias, LinkMessageBuilder::alias)
            .maybe(self.up, |link, up| if up { link.up() } else { link.down() })
            .maybe(self.promiscuous, LinkMessageBuilder::promiscuous)
            .maybe(self.all_multicast, LinkMessageBuilder::allmulticast)
            .build()
    }
}

pub(crate) fn without_stats() -> LinkAttribute {
    LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats])
}

fn altname_list(altname: &str) -> Result<LinkAttribute> {
    if altname.len() > MAX_ALTNAME {
        return Err(Errno::NAMETOOLONG.into());
    }
    Ok(LinkAttribute::PropList(vec![Prop::AltIfName(altname.to_owned())]))
}

impl Netlink {
    /// All links of the namespace.
    pub fn links(&self) -> Result<Vec<Link>> {
        self.dump(&GetLink(about(0, [without_stats()])), Link::parse)
    }

    /// The link with this index. If there is none, the error [`is_missing`](crate::Error::is_missing).
    pub fn link(&self, index: u32) -> Result<Link> {
        self.get(GetLink(about(index, [without_stats()])), Link::parse)
    }

    /// The link with this name or altname. If there is none, the error [`is_missing`](crate::Error::is_missing).
    pub fn link_by_name(&self, name: &str) -> Result<Link> {
        if name.is_empty() || name.len() > MAX_NAME || name.contains('\0') {
            let named = |link: &Link| link.altnames.iter().any(|altname| altname == name);
            return self.links()?.into_iter().find(named).ok_or(Errno::NODEV.into());
        }
        self.get(
            GetLink(about(0, [LinkAttribute::IfName(name.to_owned()), without_stats()])),
            Link::parse,
        )
    }

    /// Changes a link.
    pub fn set_link(&self, index: u32, change: LinkChange) -> Result<()> {
        self.change(SetLink(change.message(index)), 0)
    }

    /// Gives a link another alternative name.
    pub fn add_altname(&self, index: u32, altname: &str) -> Result<()> {
        self.change(
            NewLinkProp(about(index, [altname_list(altname)?])),
            NLM_F_CREATE | NLM_F_EXCL | NLM_F_APPEND,
        )
    }

    /// Takes an alternative name from a link.
    pub fn delete_altname(&self, index: u32, altname: &str) -> Result<()> {
        self.change(DelLinkProp(about(index, [altname_list(altname)?])), 0)
    }

    /// Makes a VLAN sub-interface of `parent`, down.
    pub fn add_vlan_link(&self, name: &str, parent: u32, vlan: &VlanLink) -> Result<()> {
        self.change(NewLink(vlan.message(name, parent)), NLM_F_CREATE | NLM_F_EXCL)
    }

    /// Makes a veth pair, down.
    pub fn add_veth(&self, name: &str, peer: &str) -> Result<()> {
        self.change(NewLink(LinkVeth::new(name, peer).build()), NLM_F_CREATE | NLM_F_EXCL)
    }

    /// Deletes a virtual link.
    pub fn delete_link(&self, index: u32) -> Result<()> {
        self.change(DelLink(about(index, [])), 0)
    }
}
