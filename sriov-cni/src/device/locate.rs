//! Where a record's netdev is now. It is known by its PCI address, since a pod can change all else.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::Mac;
use ferrule_link::{Link, Monitor, Netlink, Netns, NetnsId, Topic, clock};
use ferrule_pci::{Function, PciAddress, is_userspace_driver};

use crate::context::Context;
use crate::error::{Result, Step, found};
use crate::store::record::{Details, Device, Origin, Record};

/// The kernel tears a namespace down in the background, and only then hands its links back.
pub(crate) const RETURN_DEADLINE: Duration = Duration::from_secs(3);

pub(crate) enum Location {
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

/// The record's PCI function, unless it has none or that is gone. Another that has since been made
/// at its address is not ours to touch.
pub(crate) fn function(cx: &Context, record: &Record) -> Result<Option<Function>> {
    let Some(address) = record.device_id else { return Ok(None) };
    let lent = record.details().and_then(|details| details.instance);
    match cx.sriov.sysfs.function(address).and_then(|it| Ok((it.instance()?, it))) {
        Ok((instance, function)) => {
            Ok(lent.is_none_or(|lent| lent == instance).then_some(function))
        }
        Err(ferrule_pci::Error::NoDevice { .. }) => Ok(None),
        Err(error) => Err(error).step("find the device"),
    }
}

/// The pod's namespace, unless its path is gone or now leads to another.
pub(crate) fn pod_netns(cx: &Context, record: &Record) -> Result<Option<Netns>> {
    let open = |path: &Path| found(Netns::open(path)).step("open the pod's namespace");
    match &record.origin {
        Origin::Ferrule(details) => {
            Ok(open(&details.netns)?.filter(|netns| is_theirs(netns, details)))
        }
        Origin::Go { .. } => {
            cx.store.allocation(&record.device())?.map_or(Ok(None), |path| open(&path))
        }
    }
}

fn is_theirs(netns: &Netns, details: &Details) -> bool {
    netns.id().is_ok_and(|id| id == NetnsId(details.netns_inode))
}

pub(crate) fn locate(cx: &Context, record: &Record) -> Result<Location> {
    if !record.has_netdev() {
        return Ok(Location::NoNetdev);
    }
    let by_path = pod_netns(cx, record)?;
    if let Some(netns) = &by_path
        && let Some(location) = inside(netns, record)?
    {
        return Ok(location);
    }
    if let Some(link) = on_host(cx, record)? {
        return Ok(Location::Host(link));
    }
    if record.device_id.is_some() && !has_kernel_driver(cx, record)? {
        return Ok(Location::NoNetdev);
    }
    if by_path.is_none()
        && let Some(netns) = record.details().and_then(held_by_a_process)
        && let Some(location) = inside(&netns, record)?
    {
        return Ok(location);
    }
    let is_virtual = record.link().is_some_and(|link| link.kind.is_some());
    Ok(if is_virtual { Location::Destroyed } else { Location::Away })
}

fn has_kernel_driver(cx: &Context, record: &Record) -> Result<bool> {
    let Some(function) = function(cx, record)? else { return Ok(false) };
    Ok(function.driver().step("find the driver")?.is_some_and(|name| !is_userspace_driver(&name)))
}

/// As [`locate`], but gives a netdev that is away the time to come home.
pub(crate) fn locate_patiently(cx: &Context, record: &Record) -> Result<Location> {
    const STEP: &str = "wait for the netdev";
    match locate(cx, record)? {
        Location::Away => {}
        location => return Ok(location),
    }
    let deadline = clock::now() + RETURN_DEADLINE;
    let mut monitor = Monitor::open(&[Topic::Links]).step(STEP)?;
    loop {
        if let Some(link) = on_host(cx, record)? {
            return Ok(Location::Host(link));
        }
        if monitor.next_before(deadline).step(STEP)?.is_none() {
            return Ok(Location::Away);
        }
    }
}

pub(crate) fn on_host(cx: &Context, record: &Record) -> Result<Option<Link>> {
    const STEP: &str = "look for the netdev on the host";
    let (name, was) = (&record.original.name, record.link());
    if record.device_id.is_none() {
        let is_it = |link: &Link| {
            let renamed =
                was.is_some_and(|was| was.index == link.index) && has_known_mac(link, record);
            is_same_kind(link, record) && (link.name == *name || renamed)
        };
        return Ok(cx.host.links().step(STEP)?.into_iter().find(is_it));
    }
    let Some(function) = function(cx, record)? else { return Ok(None) };
    let netdevs = function.netdevs().step(STEP)?;
    let is_no_sibling = |netdev: &&String| was.is_none_or(|was| !was.siblings.contains(netdev));
    let netdev =
        netdevs.iter().find(|&netdev| netdev == name).or(netdevs.iter().find(is_no_sibling));
    let Some(netdev) = netdev else { return Ok(None) };
    if let Some(link) = found(cx.host.link_by_name(netdev)).step(STEP)? {
        return Ok(Some(link));
    }
    // udev has renamed it since, or a pod gave it a name that is not UTF-8.
    let is_it =
        |link: &Link| is_no_sibling(&&link.name) && belongs_to(&cx.host, link, function.address());
    Ok(cx.host.links().step(STEP)?.into_iter().find(is_it))
}

fn inside(netns: &Netns, record: &Record) -> Result<Option<Location>> {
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
            // The move comes before the renaming, which can fail or give another name.
            (None, None) => {
                let is_as_it_left = link.name == record.original.name
                    || record.link().is_some_and(|was| was.index == link.index);
                link.name == ifname || is_as_it_left && has_known_mac(link, record)
            }
        };
    let link =
        pod.links().step(STEP)?.into_iter().filter(is_it).max_by_key(|link| link.name == ifname);
    Ok(link.map(|link| Location::Pod(pod, link)))
}

/// The device of a link on the host.
pub(crate) fn device_of(cx: &Context, link: &Link) -> Device {
    pci_address(&cx.host, link).map_or_else(|| Device::Link(link.name.clone()), Device::Function)
}

pub(crate) fn belongs_to(netlink: &Netlink, link: &Link, address: PciAddress) -> bool {
    pci_address(netlink, link) == Some(address)
}

/// Works in any namespace, unlike sysfs. A virtio link names its PCI function only to ethtool.
pub(crate) fn pci_address(netlink: &Netlink, link: &Link) -> Option<PciAddress> {
    let is_hardware = link.kind.is_none() || link.device.is_some();
    match link.device.as_ref().map(|name| name.parse()) {
        Some(Ok(address)) => Some(address),
        _ if is_hardware => netlink.driver_info(&link.name).ok()?.bus_address.parse().ok(),
        _ => None,
    }
}

fn is_same_kind(link: &Link, record: &Record) -> bool {
    let same_tag = |id| link.vlan.as_ref().is_some_and(|vlan| vlan.id == id);
    record.link().is_none_or(|was| {
        was.kind == link.kind && was.vlan.as_ref().is_none_or(|vlan| same_tag(vlan.id))
    })
}

fn has_known_mac(link: &Link, record: &Record) -> bool {
    link.mac.is_some_and(|mac| [record.options.mac, record.original.mac].contains(&Some(Mac(mac))))
}

/// A namespace that has outlived its path: a process runs in it, or has a copy of its mount.
fn held_by_a_process(details: &Details) -> Option<Netns> {
    let mounted = Path::new("root").join(details.netns.strip_prefix("/").ok()?);
    let is_process = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok())
    };
    let processes = fs::read_dir("/proc").ok()?.flatten().filter(is_process);
    let paths = processes
        .flat_map(|process| [process.path().join("ns/net"), process.path().join(&mounted)]);
    let has_inode =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.ino() == details.netns_inode);
    paths
        .filter(has_inode)
        .find_map(|path| Netns::open(path).ok().filter(|netns| is_theirs(netns, details)))
}
