//! What the host does with its links.

use std::fmt;
use std::path::{Path, PathBuf};

use ferrule_link::{Link, Netlink};
use ipnet::IpNet;

use crate::namespaces::{NamespaceError, Stacked, stacked_links};

/// One way in which the host depends on a link. It prints as a clause about "it", the link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkUse {
    /// It is a port of this bond or bridge.
    PortOf(String),
    /// A route to this destination, in any table, leaves by it.
    Route(IpNet),
    /// It has this address.
    Address(IpNet),
    /// This link, such as a VLAN or a macvlan, is stacked on it.
    Under(String),
    /// The same from another namespace. Only [`LinkUses::with_other_namespaces`] finds these.
    UnderForeign {
        /// The stacked link's name there.
        upper: String,
        /// A path of that namespace.
        netns: PathBuf,
    },
    /// It is a bond or bridge, and has this port.
    HasPort(String),
}

/// The host's links, routes and addresses, read once to be asked about any number of links.
#[derive(Debug)]
pub struct LinkUses {
    links: Vec<Link>,
    routes: Vec<(u32, IpNet)>,
    addresses: Vec<(u32, IpNet)>,
    foreign: Vec<Stacked>,
}

impl LinkUses {
    /// Reads the namespace of `host`, in three requests.
    pub fn read(host: &Netlink) -> ferrule_link::Result<Self> {
        let routes = host.routes()?.into_iter().map(|route| (route.link, route.destination));
        let addresses = host.addresses()?.into_iter().map(|found| (found.link, found.address));
        Ok(Self::new(host.links()?, routes.collect(), addresses.collect()))
    }

    /// A host with these links, and with these destinations and addresses, each by its link's index.
    pub fn new(links: Vec<Link>, routes: Vec<(u32, IpNet)>, addresses: Vec<(u32, IpNet)>) -> Self {
        Self { links, routes, addresses, foreign: Vec::new() }
    }

    /// Also asks every other namespace that the procfs at `proc` shows, at a thread and a dump each.
    pub fn with_other_namespaces(self, proc: &Path) -> Result<Self, NamespaceError> {
        Ok(Self { foreign: stacked_links(proc)?, ..self })
    }

    /// The host's link of this name.
    pub fn link(&self, name: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.name == name)
    }

    /// Every use of `link`, in the order of [`LinkUse`]'s variants. An idle link has none.
    pub fn of(&self, link: &Link) -> impl Iterator<Item = LinkUse> {
        let master = self.names(|other| link.master == Some(other.index));
        // Two links that are each other's parent are a veth pair, not a stack.
        let uppers = self
            .names(|other| other.parent == Some(link.index) && link.parent != Some(other.index));
        let foreign = self.foreign.iter().filter(|upper| upper.parent == link.index);
        let ports = self.names(|other| other.master == Some(link.index));

        (master.map(LinkUse::PortOf))
            .chain(configured(&self.routes, link).map(LinkUse::Route))
            .chain(configured(&self.addresses, link).map(LinkUse::Address))
            .chain(uppers.map(LinkUse::Under))
            .chain(foreign.map(|Stacked { name, netns, .. }| LinkUse::UnderForeign {
                upper: name.clone(),
                netns: netns.clone(),
            }))
            .chain(ports.map(LinkUse::HasPort))
    }

    fn names(&self, matches: impl Fn(&Link) -> bool) -> impl Iterator<Item = String> {
        self.links.iter().filter(move |link| matches(link)).map(|link| link.name.clone())
    }
}

/// The link's prefixes, but for those that IPv6 gives every link that is up.
fn configured(prefixes: &[(u32, IpNet)], link: &Link) -> impl Iterator<Item = IpNet> {
    let is_automatic = |net: &IpNet| match net {
        IpNet::V4(_) => false,
        IpNet::V6(net) => net.addr().is_unicast_link_local() || net.addr().is_multicast(),
    };
    let own = prefixes.iter().filter(|(index, _)| *index == link.index).map(|&(_, net)| net);
    own.filter(move |net| !is_automatic(net))
}

impl fmt::Display for LinkUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PortOf(master) => write!(f, "it is enslaved to {master}"),
            Self::Route(destination) => write!(f, "it carries the host's route to {destination}"),
            Self::Address(address) => write!(f, "it carries the host's address {address}"),
            Self::Under(upper) => write!(f, "{upper} is stacked on it"),
            Self::UnderForeign { upper, netns } => {
                write!(f, "{upper} in {} is stacked on it", netns.display())
            }
            Self::HasPort(port) => write!(f, "{port} is a port of it"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_use_is_listed_but_a_veth_peer_and_automatic_ipv6() {
        let link = |index, name: &str| Link { index, name: name.into(), ..Link::default() };
        let net = |index, text: &str| (index, text.parse().unwrap());
        let uses = LinkUses::new(
            vec![
                Link { parent: Some(2), ..link(1, "idle") },
                Link { parent: Some(1), ..link(2, "peer") },
                Link { master: Some(4), ..link(3, "leg") },
                Link { master: Some(6), ..link(4, "bond0") },
                Link { parent: Some(4), ..link(5, "bond0.7") },
                link(6, "br0"),
            ],
            vec![net(1, "fe80::/64"), net(1, "ff00::/8"), net(4, "0.0.0.0/0")],
            vec![net(1, "fe80::1/64"), net(4, "2001:db8::1/64")],
        );
        let of = |name| uses.of(uses.link(name).unwrap()).map(|it| it.to_string()).collect();
        let [idle, bond]: [Vec<_>; 2] = ["idle", "bond0"].map(of);
        assert_eq!(idle, [""; 0]);
        assert_eq!(
            bond,
            [
                "it is enslaved to br0",
                "it carries the host's route to 0.0.0.0/0",
                "it carries the host's address 2001:db8::1/64",
                "bond0.7 is stacked on it",
                "leg is a port of it",
            ]
        );
    }
}
