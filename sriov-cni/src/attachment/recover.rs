//! Taking back a device that no record describes: the 2018 plugin wrote none, and Go's can be torn.
//!
//! The original state is lost, so what the config set goes back to the kernel's defaults.

use ferrule_cni::liveness::Verdict;
use ferrule_cni::{Attachment, Mac, Request};
use ferrule_link::{Link, Netlink, Netns, VfLinkState, VfVlan};
use ferrule_pci::PciAddress;

use crate::attachment::evidence;
use crate::config::options::Options;
use crate::config::{Config, Selector};
use crate::context::Context;
use crate::device::locate::{self, Location};
use crate::device::mac;
use crate::device::master::vfs_of;
use crate::device::pf::{Pf, Port};
use crate::device::quirks::Quirk;
use crate::device::restore::{reach, restore};
use crate::error::{Result, Step, found};
use crate::store::record::{Device, Original, Record};

const ETHERNET_MTU: u32 = 1500;

/// Restores and deallocates the device that `selector` gave the attachment, if one can be shown.
pub(crate) fn recover(
    cx: &Context,
    request: &Request,
    attachment: &Attachment,
    selector: &Selector,
) -> Result<()> {
    let in_pod = in_pod(attachment)?.filter(|(pod, link)| is_selected(cx, selector, pod, link));
    let address = match (selector, &in_pod) {
        (&Selector::Function(address), _) => Some(address),
        (_, Some((pod, link))) => locate::pci_address(pod, link),
        (_, None) => left_behind(cx, attachment, selector)?,
    };
    let device = match (selector, address) {
        (_, Some(address)) => Device::Function(address),
        (Selector::Link(master), None) => Device::Link(master.clone()),
        _ => return Ok(()),
    };
    if in_pod.is_none() && cx.store.allocation(&device)?.is_none() {
        return Ok(());
    }

    let _lock = cx.store.lock(&device)?;
    let is_ours = match cx.store.allocation(&device)? {
        Some(path) if cx.store.holder(&device, &path)?.is_some() => false,
        _ if in_pod.is_some() => true,
        // No proof is needed: `reach` fails while another namespace has the netdev.
        Some(path) => evidence::of_allocation(&path, attachment).verdict() != Verdict::Live,
        None => false,
    };
    if !is_ours {
        return Ok(());
    }
    cx.log.warning(format_args!(
        "{device} has no usable record, so it gets the defaults and not its original state"
    ));
    let options = Config::read(request).map(|config| config.options).unwrap_or_default();
    let mut record = sketch(address, attachment);
    if !matches!(selector, Selector::Link(_)) {
        record.options = options;
        let function = locate::function(cx, &record)?;
        let pf = function.map(|vf| Pf::of(cx, &vf, Port::Of(None))).transpose()?.flatten();
        record.original =
            Original { name: record.original.name, ..pf_defaults(&options, pf.as_ref()) };
    }
    let location = match in_pod {
        Some((pod, link)) => Location::Pod(pod, link),
        None if address.is_some() => reach(cx, &record)?,
        // A virtual link has ended with its namespace.
        None => Location::NoNetdev,
    };
    set_link_defaults(&mut record.original, &location, selector, &options);
    restore(cx, &record, location)?;
    cx.store.deallocate(&device)
}

/// Enough of a record to look for the function's netdev, which comes home with the pod's name.
fn sketch(device_id: Option<PciAddress>, attachment: &Attachment) -> Record {
    let original = Original { name: attachment.ifname.to_string(), ..Original::default() };
    Record { device_id, original, ..Record::default() }
}

/// The pod's link of the attachment's name.
fn in_pod(attachment: &Attachment) -> Result<Option<(Netlink, Link)>> {
    const STEP: &str = "look for the interface in the pod";
    let Some(path) = &attachment.netns else { return Ok(None) };
    let enter = || -> ferrule_link::Result<_> {
        let netns = Netns::open(path)?;
        (netns.id()? != Netns::current()?.id()?).then(|| Netlink::open_in(&netns)).transpose()
    };
    let pod = match enter().step(STEP) {
        Ok(Some(pod)) => pod,
        Err(error) if error.is_transient() => return Err(error),
        // It is gone, or is a path that ADD has refused too.
        Ok(None) | Err(_) => return Ok(None),
    };
    let link = found(pod.link_by_name(attachment.ifname.as_str())).step(STEP)?;
    Ok(link.map(|link| (pod, link)))
}

/// The function that `master` gave a pod which has ended. Only its allocation still tells.
fn left_behind(
    cx: &Context,
    attachment: &Attachment,
    selector: &Selector,
) -> Result<Option<PciAddress>> {
    let Some(netns) = &attachment.netns else { return Ok(None) };
    let vfs = match selector {
        Selector::VfOf { master, .. } => Some(vfs_of(cx, master).unwrap_or_default()),
        _ => None,
    };
    let mut unnamed = Vec::new();
    for address in cx.store.allocated_to(netns)? {
        if vfs.as_ref().is_some_and(|vfs| vfs.iter().all(|vf| vf.address() != address))
            || cx.store.holder(&Device::Function(address), netns)?.is_some()
        {
            continue;
        }
        match locate::locate_patiently(cx, &sketch(Some(address), attachment))? {
            Location::Host(link) if link.name == attachment.ifname.as_str() => {
                return Ok(Some(address));
            }
            // Another of a living pod's interfaces.
            Location::Pod(..) => {}
            _ => unnamed.push(address),
        }
    }
    // The kernel renames a link whose name is taken on the host.
    Ok(unnamed.first().copied().filter(|_| vfs.is_some() && unnamed.len() == 1))
}

/// Whether the pod's link is one that the config could have put there.
fn is_selected(cx: &Context, selector: &Selector, pod: &Netlink, link: &Link) -> bool {
    match selector {
        Selector::Function(address) => locate::belongs_to(pod, link, *address),
        Selector::VfOf { master, .. } => vfs_of(cx, master)
            .is_ok_and(|vfs| vfs.iter().any(|vf| locate::belongs_to(pod, link, vf.address()))),
        Selector::Link(master) => {
            let is_lent = cx.host.link_by_name(master).is_err_and(|error| error.is_missing());
            is_lent && (link.vlan.is_some() || locate::pci_address(pod, link).is_some())
        }
    }
}

/// The kernel's default for each thing that `options` sets on the PF.
fn pf_defaults(options: &Options, pf: Option<&Pf>) -> Original {
    let has = |quirk| pf.is_some_and(|pf| pf.has(quirk));
    let had_mac =
        options.mac.is_some() || options.spoofchk == Some(true) && has(Quirk::ChecksEntryOnly);
    Original {
        admin_mac: had_mac.then(Mac::default),
        vlan: options.vlan.map(|_| VfVlan::default()),
        tx_rate: options.min_tx_rate.or(options.max_tx_rate).map(|_| (0, 0)),
        spoofchk: options.spoofchk.map(|_| !has(Quirk::StartsUnchecked)),
        trust: options.trust.map(|_| false),
        link_state: options.link_state.map(|_| VfLinkState::Auto),
        ..Original::default()
    }
}

/// On the host, only what is still the pod's is changed: a reboot may have come between.
fn set_link_defaults(
    original: &mut Original,
    location: &Location,
    selector: &Selector,
    options: &Options,
) {
    let (link, is_in_pod) = match location {
        Location::Pod(_, link) => (link, true),
        Location::Host(link) => (link, false),
        _ => return,
    };
    let has_pods_name = is_in_pod || link.name == original.name;
    original.name = match selector {
        _ if !has_pods_name => link.name.clone(),
        Selector::Link(master) => master.clone(),
        _ => format!("dev{}", link.index),
    };
    // The pod's MAC may be given to another VF next.
    let has_pods_mac = options.mac.is_some_and(|mac| is_in_pod || link.mac == Some(mac.0));
    original.mac = has_pods_mac.then(mac::random);
    if options.mtu == Some(link.mtu) {
        original.mtu = ETHERNET_MTU;
    }
}
