//! Refuses ports and VFs that the machine depends on.

use std::fs::File;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ferrule_link::{Link, Netlink, Route};
use ferrule_pci::{Function, Sysfs, device_info, is_userspace_driver};

use super::Card;

/// The host's use of its links.
struct Usage {
    links: Vec<Link>,
    addresses: Vec<(u32, IpAddr)>,
    routes: Vec<Route>,
}

/// Fails, saying why, unless a run may take these ports.
pub(super) fn admit(card: &Card, peer: Option<&Link>) -> Result<()> {
    let usage = Usage::read(&card.host)?;
    usage.ensure_idle(&card.link()?)?;
    card.ensure_sriov()?;
    ensure_vfs_idle(card)?;
    for (vf, link) in card.vf_links()? {
        let (address, driver) = (vf.address(), vf.driver()?.unwrap_or("no driver".into()));
        ensure!(link.is_some(), "VF {address} has {driver}; bind it to its network driver");
    }

    let Some(peer) = peer else { return Ok(()) };
    let name = &peer.name;
    ensure!(peer.index != card.index, "the peer must be another port than {name}");
    // A virtual link would be destroyed with the namespace that it is moved to.
    let physical = peer.kind.is_none() && peer.link_type == Link::ETHERNET;
    ensure!(physical, "the peer {name} is not a physical Ethernet port");
    usage.ensure_idle(peer)?;
    if let Some(function) = Sysfs::default().function_of_netdev(name)? {
        let is_own_vf = function.pf()?.is_some_and(|pf| pf.address() == card.function.address());
        ensure!(!is_own_vf, "the peer {name} is a VF of {}, so no cable is between", card.name);
        ensure_vfs_idle(&Card::named(name)?)?;
    }
    Ok(())
}

/// Fails if a pod, a process, the host or the kubelet has any of the card's VFs.
pub(super) fn ensure_vfs_idle(card: &Card) -> Result<()> {
    let usage = Usage::read(&card.host)?;
    let offered = device_info::plugin_files(Path::new(device_info::PLUGIN_DIR))?;
    for (vf, link) in card.vf_links()? {
        let used = match (offered.iter().find(|(address, _)| *address == vf.address()), &link) {
            (Some((_, file)), _) => Some(format!("a device plugin offers it ({})", file.display())),
            (None, Some(link)) => usage.of(link).map(|usage| format!("{} {usage}", link.name)),
            (None, None) => hidden_user(&vf)?,
        };
        if let Some(how) = used {
            bail!("VF {} of {} is in use: {how}; free it first", vf.address(), card.name);
        }
    }
    Ok(())
}

/// Who has a VF with no interface on the host.
fn hidden_user(vf: &Function) -> Result<Option<String>> {
    Ok(match (vf.driver()?, vf.iommu_group()?) {
        (None, _) => None,
        (Some(driver), Some(group)) if driver == "vfio-pci" && !group.no_iommu => {
            // The kernel lets one process at a time open a group.
            let opened = File::open(format!("/dev/vfio/{}", group.number));
            let busy = opened.is_err_and(|error| error.kind() == ErrorKind::ResourceBusy);
            busy.then(|| "a process holds it through vfio".into())
        }
        (Some(driver), _) if is_userspace_driver(&driver) => Some(format!("{driver} has it")),
        (Some(_), _) => Some("its interface is in another network namespace".into()),
    })
}

impl Usage {
    fn read(host: &Netlink) -> Result<Self> {
        let addresses = host.addresses()?.into_iter().map(|a| (a.link, a.address.addr())).collect();
        Ok(Self { links: host.links()?, addresses, routes: host.routes()? })
    }

    fn ensure_idle(&self, link: &Link) -> Result<()> {
        match self.of(link) {
            Some(usage) => bail!("{} {usage}; name a port that nothing uses", link.name),
            None => Ok(()),
        }
    }

    /// What the host does with a link. IPv6's automatic link-local state does not count.
    fn of(&self, link: &Link) -> Option<String> {
        let automatic = |ip: IpAddr| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        let routes = || self.routes.iter().filter(|route| route.link == link.index);
        if routes().any(Route::is_default) {
            return Some("carries the default route".into());
        }
        let above = |other: &&Link| {
            other.index != link.index
                && (link.master == Some(other.index) || other.parent == Some(link.index))
        };
        if let Some(upper) = self.links.iter().find(above) {
            return Some(format!("lies under {}", upper.name));
        }
        let addresses = self.addresses.iter().filter(|(index, _)| *index == link.index);
        if let Some(address) = addresses.map(|&(_, ip)| ip).find(|&ip| !automatic(ip)) {
            return Some(format!("has the address {address}"));
        }
        let route = routes().find(|route| !automatic(route.destination.addr()))?;
        Some(format!("carries the route to {}", route.destination))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_use_of_a_link_but_link_local_ipv6_is_named() {
        let link = |index, name: &str| Link { index, name: name.into(), ..Link::default() };
        let route = |to: &str, link| Route::new(to.parse().unwrap(), link, None);
        let usage = Usage {
            links: vec![
                link(1, "idle"),
                link(2, "uplink"),
                Link { master: Some(8), ..link(3, "leg") },
                link(4, "trunk"),
                link(5, "storage"),
                link(6, "routed"),
                link(7, "uplink6"),
                link(8, "bond0"),
                Link { parent: Some(4), ..link(9, "trunk.7") },
            ],
            addresses: vec![(1, "fe80::1".parse().unwrap()), (5, "10.0.0.5".parse().unwrap())],
            routes: vec![
                route("fe80::/64", 1),
                route("0.0.0.0/0", 2),
                route("10.1.0.0/16", 6),
                route("::/0", 7),
            ],
        };
        let found: Vec<_> = usage.links[..7].iter().map(|link| usage.of(link)).collect();
        let expected = [
            None,
            Some("carries the default route"),
            Some("lies under bond0"),
            Some("lies under trunk.7"),
            Some("has the address 10.0.0.5"),
            Some("carries the route to 10.1.0.0/16"),
            Some("carries the default route"),
        ];
        assert_eq!(found, expected.map(|usage| usage.map(String::from)));
    }
}
