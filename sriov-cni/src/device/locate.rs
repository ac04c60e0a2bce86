//! Where a record's netdev is now. It is known by its PCI address, since a pod can change all else.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ferrule_cni::{Error, Mac};
use ferrule_link::{Link, Monitor, Netlink, Netns, NetnsId, Topic};
use ferrule_pci::{Function, PciAddress, is_userspace_driver};

use crate::context::{Node, Step, found};
use crate::store::record::{Additions, Record};

/// The kernel tears a namespace down in the background, and only then hands its links back.
pub(crate) const RETURN_DEADLINE: Duration = Duration::from_secs(3);

pub(crate) enum Place {
    Host(Link),
    /// In the pod's namespace, whether or not that still has its path.
    Pod(Netlink, Link),
    /// In a namespace that is being torn down, or that something holds out of our sight.
    Away,
    /// A virtual link that is not to be found, and so has probably ended with its namespace.
    Destroyed,
    /// The device is gone, or has no kernel driver.
    NoNetdev,
}

/// The record's PCI function, unless it has none or that is gone.
pub(crate) fn function(node: &Node, record: &Record) -> Result<Option<Function>, Error> {
    match record.device_id.map(|address| node.sriov.sysfs.function(address)).transpose() {
        Err(ferrule_pci::Error::NoDevice { .. }) => Ok(None),
        function => function.step("find the device"),
    }
}

/// The pod's namespace, unless its path is gone or now leads to another.
pub(crate) fn pod_netns(node: &Node, record: &Record) -> Result<Option<Netns>, Error> {
    let open = |path: &Path| found(Netns::open(path)).step("open the pod's namespace");
    match &record.ferrule {
        Some(ours) => Ok(open(&ours.netns)?.filter(|netns| is_theirs(netns, ours))),
        None => node.state.allocation(&record.device())?.map_or(Ok(None), |path| open(&path)),
    }
}

fn is_theirs(netns: &Netns, ours: &Additions) -> bool {
    netns.id().is_ok_and(|id| id == NetnsId(ours.netns_inode))
}

pub(crate) fn locate(node: &Node, record: &Record) -> Result<Place, Error> {
    if !record.has_netdev() {
        return Ok(Place::NoNetdev);
    }
    let named = pod_netns(node, record)?;
    if let Some(place) = named.as_ref().map(|netns| inside(netns, record)).transpose()?.flatten() {
        return Ok(place);
    }
    if let Some(link) = on_host(node, record)? {
        return Ok(Place::Host(link));
    }
    if record.device_id.is_some() {
        let driver = function(node, record)?
            .map(|function| function.driver())
            .transpose()
            .step("find the driver")?;
        if driver.flatten().is_none_or(|driver| is_userspace_driver(&driver)) {
            return Ok(Place::NoNetdev);
        }
    }
    let held = record.ferrule.as_ref().filter(|_| named.is_none()).and_then(held_by_a_process);
    if let Some(place) = held.map(|netns| inside(&netns, record)).transpose()?.flatten() {
        return Ok(place);
    }
    Ok(if record.link().is_some_and(|link| link.kind.is_some()) {
        Place::Destroyed
    } else {
        Place::Away
    })
}

/// As [`locate`], but gives a netdev that is away the time to come home.
pub(crate) fn locate_patiently(node: &Node, record: &Record) -> Result<Place, Error> {
    const STEP: &str = "wait for the netdev";
    match locate(node, record)? {
        Place::Away => {}
        place => return Ok(place),
    }
    let deadline = Instant::now() + RETURN_DEADLINE;
    let mut monitor = Monitor::open(&[Topic::Links]).step(STEP)?;
    loop {
        if let Some(link) = on_host(node, record)? {
            return Ok(Place::Host(link));
        }
        if monitor.next_before(deadline).step(STEP)?.is_none() {
            return Ok(Place::Away);
        }
    }
}

pub(crate) fn on_host(node: &Node, record: &Record) -> Result<Option<Link>, Error> {
    const STEP: &str = "look for the netdev on the host";
    let (name, was) = (&record.original.host_ifname, record.link());
    if record.device_id.is_none() {
        let is_it = |link: &Link| {
            let renamed =
                was.is_some_and(|was| was.index == link.index) && has_known_mac(link, record);
            is_same_kind(link, record) && (link.name == *name || renamed)
        };
        return Ok(node.host.links().step(STEP)?.into_iter().find(is_it));
    }
    let Some(function) = function(node, record)? else { return Ok(None) };
    let netdevs = function.netdevs().step(STEP)?;
    let is_no_sibling = |netdev: &&String| was.is_none_or(|was| !was.siblings.contains(netdev));
    let netdev =
        netdevs.iter().find(|&netdev| netdev == name).or(netdevs.iter().find(is_no_sibling));
    let by_name =
        netdev.map(|netdev| found(node.host.link_by_name(netdev))).transpose().step(STEP)?;
    match by_name {
        // udev has renamed it since, or a pod gave it a name that is not UTF-8.
        Some(None) => {
            let links = node.host.links().step(STEP)?;
            Ok(links.into_iter().find(|link| {
                is_no_sibling(&&link.name) && belongs_to(&node.host, link, function.address())
            }))
        }
        link => Ok(link.flatten()),
    }
}

fn inside(netns: &Netns, record: &Record) -> Result<Option<Place>, Error> {
    const STEP: &str = "look for the netdev in the pod";
    let pod = Netlink::open_in(netns).step(STEP)?;
    let ifname =
        record.attachment().map(|attachment| attachment.ifname.to_string()).unwrap_or_default();
    let is_it =
        |link: &Link| match (record.device_id, record.link().and_then(|was| was.index_in_pod)) {
            (Some(address), _) => belongs_to(&pod, link, address),
            (None, _) if !is_same_kind(link, record) => false,
            (None, Some(index)) => {
                link.index == index
                    && (link.vlan.is_some() || link.name == ifname || has_known_mac(link, record))
            }
            (None, None) => link.name == ifname,
        };
    let link =
        pod.links().step(STEP)?.into_iter().filter(is_it).max_by_key(|link| link.name == ifname);
    Ok(link.map(|link| Place::Pod(pod, link)))
}

pub(crate) fn belongs_to(netlink: &Netlink, link: &Link, address: PciAddress) -> bool {
    pci_address(netlink, link) == Some(address)
}

/// Works in any namespace, unlike sysfs. A virtio link names its PCI function only to ethtool.
pub(crate) fn pci_address(netlink: &Netlink, link: &Link) -> Option<PciAddress> {
    let by_ethtool = || netlink.driver_info(&link.name).ok()?.bus_address.parse().ok();
    let is_hardware = link.kind.is_none() || link.device.is_some();
    link.device
        .as_ref()
        .and_then(|name| name.parse().ok())
        .or_else(|| is_hardware.then(by_ethtool)?)
}

fn is_same_kind(link: &Link, record: &Record) -> bool {
    let same_tag = |id| link.vlan.as_ref().is_some_and(|vlan| vlan.id == id);
    record.link().is_none_or(|was| {
        was.kind == link.kind && was.vlan.as_ref().is_none_or(|vlan| same_tag(vlan.id))
    })
}

fn has_known_mac(link: &Link, record: &Record) -> bool {
    link.mac
        .is_some_and(|mac| [record.mac, record.original.effective_mac].contains(&Some(Mac(mac))))
}

/// A namespace that has outlived its path: a process runs in it, or has a copy of its mount.
fn held_by_a_process(ours: &Additions) -> Option<Netns> {
    let mounted = Path::new("root").join(ours.netns.strip_prefix("/").ok()?);
    let is_process = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok())
    };
    let processes = fs::read_dir("/proc").ok()?.flatten().filter(is_process);
    let paths = processes
        .flat_map(|process| [process.path().join("ns/net"), process.path().join(&mounted)]);
    let has_inode =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.ino() == ours.netns_inode);
    paths
        .filter(has_inode)
        .find_map(|path| Netns::open(path).ok().filter(|netns| is_theirs(netns, ours)))
}
