//! Refuses ports and VFs that the machine depends on.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ferrule_host::{DeviceUse, LinkUse, LinkUses};
use ferrule_link::{Link, Netlink};
use ferrule_pci::{Function, Sysfs};

use super::card::Card;
use super::kubernetes;

/// Fails, saying why, unless a run may take these ports.
pub(super) fn admit(card: &Card, peer: Option<&Link>) -> Result<()> {
    if let Some(peer) = peer {
        ensure!(peer.index != card.index, "the peer must be another port than {}", peer.name);
    }
    ensure_unused(card, peer)?;
    card.ensure_sriov()?;
    for (vf, link) in card.vf_links()? {
        let (address, driver) = (vf.address(), vf.driver()?.unwrap_or("no driver".into()));
        ensure!(link.is_some(), "VF {address} has {driver}; bind it to its network driver");
    }

    let Some(peer) = peer else { return Ok(()) };
    let name = &peer.name;
    ensure_physical(peer)?;
    if let Some(function) = Sysfs::default().function_of_netdev(name)? {
        let is_own_vf = function.pf()?.is_some_and(|pf| pf.address() == card.function.address());
        ensure!(!is_own_vf, "the peer {name} is a VF of {}, so no cable is between", card.name);
    }
    Ok(())
}

/// The same for a port that is lent to a run in another server.
pub(super) fn admit_peer(host: &Netlink, peer: &Link) -> Result<()> {
    ensure_peer_unused(&read_uses(host)?, peer)?;
    ensure_physical(peer)
}

/// A virtual link would be destroyed with the namespace that it is moved to.
fn ensure_physical(peer: &Link) -> Result<()> {
    let physical = peer.kind.is_none() && peer.link_type == Link::ETHERNET;
    ensure!(physical, "the peer {} is not a physical Ethernet port", peer.name);
    Ok(())
}

/// Fails if anything depends on the PF, the peer or a VF of either. Both a run and the recovery
/// from one must pass this before they change a port.
pub(super) fn ensure_unused(card: &Card, peer: Option<&Link>) -> Result<()> {
    let uses = read_uses(&card.host)?;
    ensure_idle(&uses, &card.link()?)?;
    ensure_vfs_idle(card, &uses)?;
    peer.map_or(Ok(()), |peer| ensure_peer_unused(&uses, peer))
}

fn read_uses(host: &Netlink) -> Result<LinkUses> {
    Ok(LinkUses::read(host)?.with_other_namespaces(Path::new("/proc"))?)
}

fn ensure_peer_unused(uses: &LinkUses, peer: &Link) -> Result<()> {
    ensure_idle(uses, peer)?;
    if Sysfs::default().function_of_netdev(&peer.name)?.is_some() {
        ensure_vfs_idle(&Card::named(&peer.name)?, uses)?;
    }
    Ok(())
}

fn ensure_idle(uses: &LinkUses, link: &Link) -> Result<()> {
    match link_use(uses, link) {
        Some(how) => bail!("{} {how}; hwtests changes only ports that nothing uses", link.name),
        None => Ok(()),
    }
}

/// Fails if a pod, a process, the host or the kubelet has any of the card's VFs.
fn ensure_vfs_idle(card: &Card, uses: &LinkUses) -> Result<()> {
    let (offered, representors) = (kubernetes::uses()?, card.representors()?);
    for (index, (vf, link)) in (0..).zip(card.vf_links()?) {
        let in_use = |link: &Link| link_use(uses, link).map(|how| format!("{} {how}", link.name));
        let used = match (offered.get(&vf.address()), &link) {
            (Some(how), _) => Some(how.clone()),
            (None, Some(link)) => in_use(link),
            (None, None) => hidden_user(&vf)?,
        };
        if let Some(how) = used.or_else(|| in_use(representors.get(&index)?)) {
            bail!("VF {} of {} is in use: {how}; free it first", vf.address(), card.name);
        }
    }
    Ok(())
}

/// Of the uses that a run would disturb, the one that tells the operator most.
fn link_use(uses: &LinkUses, link: &Link) -> Option<String> {
    let ranked = uses.of(link).filter_map(|found| match found {
        LinkUse::Route(to) if to.prefix_len() == 0 => Some((0, "carries the default route".into())),
        LinkUse::PortOf(upper) | LinkUse::Under(upper) => Some((1, format!("lies under {upper}"))),
        LinkUse::UnderForeign { upper, netns } => {
            Some((2, format!("lies under {upper} in {}", netns.display())))
        }
        LinkUse::Address(address) => Some((3, format!("has the address {}", address.addr()))),
        LinkUse::Route(to) => Some((4, format!("carries the route to {to}"))),
        // A bond or bridge is refused for not being a physical port.
        LinkUse::HasPort(_) => None,
    });
    ranked.min_by_key(|&(rank, _)| rank).map(|(_, how)| how)
}

/// Who has a VF with no interface on the host.
fn hidden_user(vf: &Function) -> Result<Option<String>> {
    Ok(match (DeviceUse::read(vf)?, vf.iommu_group()?) {
        (DeviceUse::Unbound, _) => None,
        (DeviceUse::Userspace { driver }, Some(group))
            if driver == "vfio-pci" && !group.no_iommu =>
        {
            // The kernel lets one process at a time open a group.
            let opened = File::open(format!("/dev/vfio/{}", group.number));
            let busy = opened.is_err_and(|error| error.kind() == ErrorKind::ResourceBusy);
            busy.then(|| "a process holds it through vfio".into())
        }
        (DeviceUse::Userspace { driver }, _) => Some(format!("{driver} has it")),
        _ => Some("its interface is in another network namespace".into()),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::fd::{AsFd, AsRawFd};
    use std::os::unix::fs::symlink;
    use std::process::Command;

    use ferrule_link::{LinkChange, Netns};
    use ferrule_pci::fake::Tree;

    use super::*;

    #[test]
    fn a_macvlan_in_a_pod_is_a_use_of_its_parent_and_a_veth_peer_is_none() {
        let [home, pod] = [(); 2].map(|()| Netns::anonymous().expect("this test needs root"));
        let host = Netlink::open_in(&home).unwrap();
        let give_away = |name| {
            let index = host.link_by_name(name).unwrap().index;
            host.set_link(index, LinkChange::new().netns(&pod)).unwrap();
        };
        host.add_veth("port", "far").unwrap();
        give_away("far");
        let port = host.link_by_name("port").unwrap();

        // A /proc that shows only this test's pod, first by a process and then by a mount.
        let proc = tempfile::tempdir().unwrap();
        let at = |path| proc.path().join(path);
        let handle = format!("/proc/self/fd/{}", pod.as_fd().as_raw_fd());
        for dir in ["7/ns", "8", "thread-self"] {
            fs::create_dir_all(at(dir)).unwrap();
        }
        fs::write(at("thread-self/mountinfo"), "").unwrap();
        symlink(&handle, at("7/ns/net")).unwrap();
        let uses = || LinkUses::read(&host).unwrap().with_other_namespaces(proc.path()).unwrap();
        let usage = || link_use(&uses(), &port);
        assert_eq!(usage(), None);

        let arguments = "link add link port name net1 type macvlan".split(' ');
        assert!(
            home.run(|| Command::new("ip").args(arguments).status()).unwrap().unwrap().success()
        );
        give_away("net1");
        assert_eq!(usage(), Some(format!("lies under net1 in {}", at("7/ns/net").display())));

        fs::rename(at("7/ns/net"), at("a pod")).unwrap();
        assert_eq!(usage(), None);
        let mount = format!("9 1 0:4 net:[1] {}\\040pod rw - nsfs nsfs rw\n", at("a").display());
        fs::write(at("thread-self/mountinfo"), mount).unwrap();
        assert_eq!(usage(), Some(format!("lies under net1 in {}", at("a pod").display())));
    }

    #[test]
    fn any_use_of_a_link_but_link_local_ipv6_is_named() {
        let link = |index, name: &str| Link { index, name: name.into(), ..Link::default() };
        let links = vec![
            link(1, "idle"),
            link(2, "uplink"),
            Link { master: Some(8), ..link(3, "leg") },
            link(4, "trunk"),
            link(5, "storage"),
            link(6, "routed"),
            link(7, "uplink6"),
            link(8, "bond0"),
            Link { parent: Some(4), ..link(9, "trunk.7") },
        ];
        let parse = |nets: &[(u32, &str)]| {
            nets.iter().map(|&(link, net)| (link, net.parse().unwrap())).collect()
        };
        let routes = parse(&[
            (1, "fe80::/64"),
            (2, "10.2.0.0/16"),
            (2, "0.0.0.0/0"),
            (5, "10.0.0.0/16"),
            (6, "10.1.0.0/16"),
            (7, "::/0"),
        ]);
        let addresses =
            parse(&[(1, "fe80::1/64"), (2, "10.2.0.5/16"), (3, "10.3.0.5/16"), (5, "10.0.0.5/16")]);
        let uses = LinkUses::new(links.clone(), routes, addresses);
        let found: Vec<_> = links.iter().map(|link| link_use(&uses, link)).collect();
        let expected = [
            None,
            Some("carries the default route"),
            Some("lies under bond0"),
            Some("lies under trunk.7"),
            Some("has the address 10.0.0.5"),
            Some("carries the route to 10.1.0.0/16"),
            Some("carries the default route"),
            None,
            None,
        ];
        assert_eq!(found, expected.map(|usage| usage.map(String::from)));
    }

    #[test]
    fn a_vf_with_no_interface_on_the_host_is_free_only_if_it_has_no_driver() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let vf = |n: u32| tree.function(&format!("01:10.{n}"), 0x8086, 0x10ca);
        vf(0);
        vf(1).driver("igbvf").netdev("vf1").without("net/vf1");
        vf(2).driver("igbvf");
        vf(3).driver("uio_pci_generic");
        vf(4).driver("vfio-pci").iommu_group(4).attribute("iommu_group/name", "vfio-noiommu");
        vf(5).driver("mlx5_vfio_pci").iommu_group(5);

        let vfs = tree.sysfs().functions().unwrap();
        let found: Vec<_> = vfs.iter().map(|vf| hidden_user(vf).unwrap()).collect();
        let expected = [
            None,
            Some("its interface is in another network namespace"),
            Some("its interface is in another network namespace"),
            Some("uio_pci_generic has it"),
            Some("vfio-pci has it"),
            Some("mlx5_vfio_pci has it"),
        ];
        assert_eq!(found, expected.map(|user| user.map(String::from)));
    }
}
