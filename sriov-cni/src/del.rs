//! DEL: release the record, or without one, whatever can be shown to be this attachment's.

use ferrule_cni::{Attachment, Error, Mac, Request, Verb};
use ferrule_ipam::Store;
use ferrule_link::{Link, Netlink, Netns, VfLinkState};

use crate::claim::vfs_of;
use crate::config::{Config, Options, Selector};
use crate::ipam::{self, PLUGIN_DEADLINE};
use crate::locate::{self, Place};
use crate::node::{Node, Step, found};
use crate::port::random_mac;
use crate::record::{self, Device, Original, Record};
use crate::release::{release, restore};
use crate::state::Stored;

pub(crate) async fn del(
    node: &Node<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<(), Error> {
    let file = record::file_name(&attachment.container_id, &attachment.ifname);
    // A fault that stopped ADD must not stop the DEL that follows it.
    let selector = Selector::read(request).ok().flatten();
    let mut stored = node.state.load(&file)?;
    if let (Stored::Nothing | Stored::Torn, Some(Selector::Function(address))) =
        (&stored, &selector)
        && node.sriov.sysfs.function(*address).is_ok()
    {
        // An ADD that has the lock may be about to write the record.
        drop(node.state.lock(&Device::Function(*address))?);
        stored = node.state.load(&file)?;
    }
    let was_torn = match stored {
        Stored::Whole(record) => return release_own(node, &record, attachment).await,
        Stored::Torn => true,
        Stored::Nothing => false,
    };
    if let Some(selector) = &selector {
        salvage(node, request, attachment, selector)?;
    }
    match ipam::kind(request).unwrap_or_default().as_str() {
        "" => {}
        kind if !ipam::is_external(kind) => {
            Store::of_request(request).release_all(&record::owner(attachment))?
        }
        kind => match ipam::forward(Verb::Del, kind, request, Some(attachment)).await {
            // With no record at all there is most likely no address either.
            Err(error) if !was_torn => node.log.warning(error),
            released => drop(released?),
        },
    }
    node.state.forget(&file)
}

async fn release_own(
    node: &Node<'_>,
    record: &Record,
    attachment: &Attachment,
) -> Result<(), Error> {
    let Some((record, lock)) = node.state.reload(record, node.state.lock(&record.device())?)?
    else {
        return Ok(());
    };
    // `a-b` with `c` has the same file as `a` with `b-c`.
    if record.ferrule.as_ref().is_some_and(|ours| ours.container_id != attachment.container_id) {
        return Ok(());
    }
    let released = release(node, &record, attachment, &lock, PLUGIN_DEADLINE).await;
    released.map_err(|error| error.context(format_args!("device {}", record.device())))
}

/// Takes back a device that no record describes: the 2018 plugin wrote none, and Go's can be torn.
///
/// The original state is lost, so what the config set goes back to the kernel's defaults.
fn salvage(
    node: &Node,
    request: &Request,
    attachment: &Attachment,
    selector: &Selector,
) -> Result<(), Error> {
    const STEP: &str = "look for the interface in the pod";
    let netns = attachment
        .netns
        .as_deref()
        .map(|path| found(Netns::open(path)))
        .transpose()
        .step(STEP)?
        .flatten();
    let is_hosts =
        |netns: &Netns| netns.id().ok() == Netns::current().and_then(|host| host.id()).ok();
    let pod = netns
        .filter(|netns| !is_hosts(netns))
        .map(|netns| Netlink::open_in(&netns))
        .transpose()
        .step(STEP)?;
    let link = pod
        .as_ref()
        .map(|pod| found(pod.link_by_name(attachment.ifname.as_str())))
        .transpose()
        .step(STEP)?;
    let in_pod =
        pod.zip(link.flatten()).filter(|(pod, link)| is_selected(node, selector, pod, link));
    let address = in_pod.as_ref().and_then(|(pod, link)| locate::pci_address(pod, link));
    let device = match (selector, address) {
        (&Selector::Function(address), _) | (_, Some(address)) => Device::Function(address),
        (Selector::Link(master), None) if in_pod.is_some() => Device::Link(master.clone()),
        _ => return Ok(()),
    };
    let allocation = node.state.allocation(&device)?;
    if in_pod.is_none() && allocation.is_none() {
        return Ok(());
    }

    let _lock = node.state.lock(&device)?;
    if let Some(path) = node.state.allocation(&device)? {
        let is_ours = attachment
            .netns
            .as_ref()
            .map_or_else(|| Netns::open(&path).is_err(), |netns| *netns == path);
        if node.state.holder(&device, &path)?.is_some() || !(is_ours || in_pod.is_some()) {
            return Ok(());
        }
    }
    let options = Config::read(request).map(|config| config.options).unwrap_or_default();
    let mut record = Record { original: defaults(&options), ..Record::default() };
    if let Device::Function(address) = device {
        record.device_id = Some(address);
    }
    let place = match (in_pod, selector) {
        (Some((pod, link)), Selector::Link(master)) => {
            record.original = Original { host_ifname: master.clone(), ..Original::default() };
            Place::Pod(pod, link)
        }
        (Some((pod, link)), _) => {
            record.original.host_ifname = format!("dev{}", link.index);
            // The pod's MAC may be given to another VF next.
            record.original.effective_mac = options.mac.map(|_| random_mac());
            Place::Pod(pod, link)
        }
        (None, _) => Place::NoNetdev,
    };
    node.log.warning(format_args!(
        "{device} has no usable record, so it gets the defaults and not its original state"
    ));
    restore(node, &record, place)?;
    node.state.deallocate(&device)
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
