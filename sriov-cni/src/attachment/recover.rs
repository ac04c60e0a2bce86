//! Taking back a device that no record describes: the 2018 plugin wrote none, and Go's can be torn.
//!
//! The original state is lost, so what the config set goes back to the kernel's defaults.

use ferrule_cni::{Attachment, Code, Error, Mac, Request};
use ferrule_link::{Link, Netlink, Netns, VfLinkState};
use ferrule_pci::PciAddress;

use crate::attachment::acquire::vfs_of;
use crate::attachment::release::{reach, restore};
use crate::config::{Config, Options, Selector};
use crate::context::{Node, Step, found};
use crate::device::locate::{self, Place};
use crate::device::pf::random_mac;
use crate::store::record::{Device, Original, Record};

const ETHERNET_MTU: u32 = 1500;

pub(crate) fn salvage(
    node: &Node,
    request: &Request,
    attachment: &Attachment,
    selector: &Selector,
) -> Result<(), Error> {
    let in_pod = in_pod(attachment)?.filter(|(pod, link)| is_selected(node, selector, pod, link));
    let address = match (selector, &in_pod) {
        (&Selector::Function(address), _) => Some(address),
        (_, Some((pod, link))) => locate::pci_address(pod, link),
        (_, None) => left_behind(node, attachment, selector)?,
    };
    let device = match (selector, address) {
        (_, Some(address)) => Device::Function(address),
        (Selector::Link(master), None) => Device::Link(master.clone()),
        _ => return Ok(()),
    };
    if in_pod.is_none() && node.state.allocation(&device)?.is_none() {
        return Ok(());
    }

    let _lock = node.state.lock(&device)?;
    let is_ours = match node.state.allocation(&device)? {
        Some(path) if node.state.holder(&device, &path)?.is_some() => false,
        _ if in_pod.is_some() => true,
        Some(path) => attachment
            .netns
            .as_ref()
            .map_or_else(|| Netns::open(&path).is_err(), |netns| *netns == path),
        None => false,
    };
    if !is_ours {
        return Ok(());
    }
    node.log.warning(format_args!(
        "{device} has no usable record, so it gets the defaults and not its original state"
    ));
    let options = Config::read(request).map(|config| config.options).unwrap_or_default();
    let mut record = sketch(address, attachment);
    if !matches!(selector, Selector::Link(_)) {
        record.original =
            Original { host_ifname: record.original.host_ifname, ..defaults(&options) };
    }
    let place = match in_pod {
        Some((pod, link)) => Place::Pod(pod, link),
        None if address.is_some() => reach(node, &record)?,
        // A virtual link has ended with its namespace.
        None => Place::NoNetdev,
    };
    if let Place::Pod(_, link) | Place::Host(link) = &place {
        let is_in_pod = matches!(place, Place::Pod(..));
        let original = &mut record.original;
        // On the host, only what is still the pod's is changed: a reboot may have come between.
        original.host_ifname = match selector {
            _ if !is_in_pod && link.name != attachment.ifname.as_str() => link.name.clone(),
            Selector::Link(master) => master.clone(),
            _ => format!("dev{}", link.index),
        };
        // The pod's MAC may be given to another VF next.
        let pods_mac = options.mac.filter(|mac| is_in_pod || link.mac == Some(mac.0));
        original.effective_mac = pods_mac.map(|_| random_mac());
        if options.mtu == Some(link.mtu) {
            original.mtu = ETHERNET_MTU;
        }
    }
    restore(node, &record, place)?;
    node.state.deallocate(&device)
}

/// Enough of a record to look for the function's netdev, which comes home with the pod's name.
fn sketch(device_id: Option<PciAddress>, attachment: &Attachment) -> Record {
    let original = Original { host_ifname: attachment.ifname.to_string(), ..Original::default() };
    Record { device_id, original, ..Record::default() }
}

/// The pod's link of the attachment's name.
fn in_pod(attachment: &Attachment) -> Result<Option<(Netlink, Link)>, Error> {
    const STEP: &str = "look for the interface in the pod";
    let Some(path) = &attachment.netns else { return Ok(None) };
    let enter = || -> ferrule_link::Result<_> {
        let netns = Netns::open(path)?;
        (netns.id()? != Netns::current()?.id()?).then(|| Netlink::open_in(&netns)).transpose()
    };
    let pod = match enter().step(STEP) {
        Ok(Some(pod)) => pod,
        Err(error) if error.code() == Code::TRY_AGAIN => return Err(error),
        // It is gone, or is a path that ADD has refused too.
        Ok(None) | Err(_) => return Ok(None),
    };
    let link = found(pod.link_by_name(attachment.ifname.as_str())).step(STEP)?;
    Ok(link.map(|link| (pod, link)))
}

/// The function that `master` gave a pod which has ended. Only its allocation still tells.
fn left_behind(
    node: &Node,
    attachment: &Attachment,
    selector: &Selector,
) -> Result<Option<PciAddress>, Error> {
    let Some(netns) = &attachment.netns else { return Ok(None) };
    let vfs = match selector {
        Selector::VfOf { master, .. } => Some(vfs_of(node, master).unwrap_or_default()),
        _ => None,
    };
    let mut unnamed = Vec::new();
    for address in node.state.allocated_to(netns)? {
        if vfs.as_ref().is_some_and(|vfs| vfs.iter().all(|vf| vf.address() != address))
            || node.state.holder(&Device::Function(address), netns)?.is_some()
        {
            continue;
        }
        match locate::locate_patiently(node, &sketch(Some(address), attachment))? {
            Place::Host(link) if link.name == attachment.ifname.as_str() => {
                return Ok(Some(address));
            }
            // Another of a living pod's interfaces.
            Place::Pod(..) => {}
            _ => unnamed.push(address),
        }
    }
    // The kernel renames a link whose name is taken on the host.
    Ok(unnamed.first().copied().filter(|_| vfs.is_some() && unnamed.len() == 1))
}

/// Whether the pod's link is one that the config could have put there.
fn is_selected(node: &Node, selector: &Selector, pod: &Netlink, link: &Link) -> bool {
    match selector {
        Selector::Function(address) => locate::belongs_to(pod, link, *address),
        Selector::VfOf { master, .. } => vfs_of(node, master)
            .is_ok_and(|vfs| vfs.iter().any(|vf| locate::belongs_to(pod, link, vf.address()))),
        Selector::Link(master) => {
            let is_lent = node.host.link_by_name(master).is_err_and(|error| error.is_missing());
            is_lent && (link.vlan.is_some() || locate::pci_address(pod, link).is_some())
        }
    }
}

fn defaults(options: &Options) -> Original {
    Original {
        admin_mac: options.mac.map(|_| Mac::default()),
        vlan: options.vlan.map(|_| 0),
        max_tx_rate: options.min_tx_rate.or(options.max_tx_rate).map(|_| 0),
        spoof_chk: options.spoofchk.map(|_| true),
        trust: options.trust.map(|_| false),
        link_state: options.link_state.map(|_| VfLinkState::Auto as u32),
        ..Original::default()
    }
}
