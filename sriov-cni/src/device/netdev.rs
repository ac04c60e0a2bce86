//! The device's own interface: into the pod, and home again as it was.

use ferrule_cni::{Code, Error, Mac};
use ferrule_link::{Errno, Link, LinkChange, Netlink, Netns};

use crate::context::{Node, Patience, Step, is_busy};
use crate::device::pf::DRIVER_DEADLINE;
use crate::store::record::Record;

/// What the kernel itself calls a link whose name is taken.
const SPARE_NAME: &str = "dev%d";

fn answers_to(link: &Link, name: &str) -> bool {
    link.name == name || link.altnames.iter().any(|altname| altname == name)
}

pub(crate) fn check_name_is_free(pod_links: &[Link], ifname: &str) -> Result<(), Error> {
    match pod_links.iter().find(|link| answers_to(link, ifname)) {
        None => Ok(()),
        Some(link) => Err(Error::new(
            Code::INVALID_ENVIRONMENT,
            format_args!(
                "the name {ifname} is taken by the pod's link {}; ask for another interface name",
                link.name
            ),
        )),
    }
}

/// Moves and renames in one request, so that nothing on the host ever sees the pod's name for it.
pub(crate) fn lend(
    node: &Node,
    link: &Link,
    netns: &Netns,
    pod_links: &[Link],
    ifname: &str,
) -> Result<(), Error> {
    let clashes = |altname: &&String| {
        *altname == ifname || pod_links.iter().any(|link| answers_to(link, altname))
    };
    for altname in link.altnames.iter().filter(clashes) {
        node.host
            .delete_altname(link.index, altname)
            .step(format_args!("remove the altname {altname}"))?;
    }
    let change = LinkChange::new().netns(netns).name(ifname);
    node.host
        .set_link(link.index, change)
        .step(format_args!("move {} into the pod as {ifname}", link.name))
}

/// Moves the link to the host. It may arrive under another name than its own, if that is taken.
pub(crate) fn fetch(pod: &Netlink, link: &Link, record: &Record) -> Result<(), Error> {
    let name = &record.original.host_ifname;
    let host = Netns::current().step("open the host's namespace")?;
    let home = |name| pod.set_link(link.index, LinkChange::new().netns(&host).name(name));
    let moved = match home(name) {
        // The request is not atomic: the move may have happened and only the renaming failed.
        Err(_) if pod.link(link.index).is_err_and(|error| error.is_missing()) => Ok(()),
        Err(error) if error.errno() == Some(Errno::EXIST) => {
            for altname in &link.altnames {
                // One that stays is in the way only if the move says so.
                let _ = pod.delete_altname(link.index, altname);
            }
            home(SPARE_NAME)
        }
        moved => moved,
    };
    moved.step(format_args!("move {} back to the host", link.name))
}

/// Gives a link on the host the names, MTU and flags that it had, but for `up`. Returns what failed.
pub(crate) fn restore(node: &Node, link: &Link, record: &Record) -> Vec<Error> {
    let (host, original) = (&node.host, &record.original);
    let mut failures = restore_names(node, link, record);
    if ![0, link.mtu].contains(&original.mtu) {
        let set = host.set_link(link.index, LinkChange::new().mtu(original.mtu));
        failures.extend(set.step(format_args!("restore the MTU {}", original.mtu)).err());
    }
    if let Some(was) = record.link()
        && (&was.alias, was.promiscuous, was.all_multicast)
            != (&link.alias, link.promiscuous, link.all_multicast)
    {
        let change = LinkChange::new()
            .alias(&was.alias)
            .promiscuous(was.promiscuous)
            .all_multicast(was.all_multicast);
        failures
            .extend(host.set_link(link.index, change).step("restore the alias and flags").err());
    }
    failures
}

/// A name that another link has taken meanwhile is given up: it is no reason to withhold the device.
fn restore_names(node: &Node, link: &Link, record: &Record) -> Vec<Error> {
    let (host, name) = (&node.host, &record.original.host_ifname);
    let altnames = record.link().map_or(&link.altnames, |was| &was.altnames);
    let unless_taken = |outcome: ferrule_link::Result<()>, name: &str| match outcome {
        Err(error) if error.errno() == Some(Errno::EXIST) => {
            node.log.warning(format_args!(
                "{} cannot have the name {name} back: another link has it",
                record.device()
            ));
            Ok(false)
        }
        outcome => outcome.map(|()| true).step(format_args!("restore the name {name}")),
    };
    let restore_name = || {
        // Before Linux 6.2 a link that is up cannot be renamed.
        set_up(host, link, false)?;
        let rename = |name| host.set_link(link.index, LinkChange::new().name(name));
        if !unless_taken(rename(name), name)? && !link.name.starts_with("dev") {
            rename(SPARE_NAME).step("take the pod's name from the link")?;
        }
        Ok(())
    };
    let mut failures = Vec::new();
    for altname in
        link.altnames.iter().filter(|&altname| altname == name || !altnames.contains(altname))
    {
        let deleted = host.delete_altname(link.index, altname);
        failures.extend(deleted.step(format_args!("remove the altname {altname}")).err());
    }
    if link.name != *name {
        failures.extend(restore_name().err());
    }
    for altname in altnames.iter().filter(|&altname| !link.altnames.contains(altname)) {
        failures.extend(unless_taken(host.add_altname(link.index, altname), altname).err());
    }
    failures
}

pub(crate) fn set_up(netlink: &Netlink, link: &Link, up: bool) -> Result<(), Error> {
    let word = if up { "up" } else { "down" };
    netlink
        .set_link(link.index, LinkChange::new().up(up))
        .step(format_args!("set {} {word}", link.name))
}

/// Makes a VF's driver start afresh with its PF, and leaves the link down.
pub(crate) fn reset(netlink: &Netlink, link: &Link) -> Result<(), Error> {
    set_up(netlink, link, true)?;
    set_up(netlink, link, false)
}

/// Gives a link the address `mac`, and may leave it down. If it will take none but `fallback`, that will do.
///
/// An untrusted VF may not set an address once its PF has, not even the same one. It learns the
/// PF's when it resets, which igb's and ixgbe's VFs do only on their way up or down.
pub(crate) fn set_mac(
    netlink: &Netlink,
    link: &Link,
    mac: Mac,
    fallback: Option<Mac>,
) -> Result<(), Error> {
    let step = format_args!("set the MAC {mac} on {}", link.name);
    let current = || netlink.link(link.index).map(|link| link.mac.map(Mac)).step(step);
    let mut patience = Patience::new(DRIVER_DEADLINE);
    let mut was_reset = false;
    loop {
        let outcome = netlink.set_link(link.index, LinkChange::new().mac(mac.0));
        let refused = match &outcome {
            Ok(()) => false,
            Err(error)
                if matches!(
                    error.errno(),
                    Some(Errno::ADDRNOTAVAIL | Errno::PERM | Errno::ACCESS)
                ) =>
            {
                true
            }
            Err(error) if is_busy(error) => false,
            Err(_) => return outcome.step(step),
        };
        let resets = refused && !was_reset;
        if resets {
            reset(netlink, link)?;
            was_reset = true;
        }
        let now = current()?;
        if now == Some(mac) || (refused && !resets && now.is_some() && now == fallback) {
            return Ok(());
        }
        if !resets && !patience.pause() {
            outcome.step(step)?;
            return Err(Error::new(
                Code::TRY_AGAIN,
                format_args!("cannot {step}: it does not read back"),
            ));
        }
    }
}
