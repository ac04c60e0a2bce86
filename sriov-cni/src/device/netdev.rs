//! The device's own interface: moving it between the host and a pod, and what its driver must agree to.

use ferrule_link::{Errno, Link, LinkChange, Netlink, Netns};

use crate::context::Context;
use crate::device::quirks::Quirk;
use crate::device::retry::patiently;
use crate::error::{Result, Step};
use crate::store::record::Record;

/// What the kernel itself calls a link whose name is taken.
pub(crate) const SPARE_NAME: &str = "dev%d";

pub(crate) fn answers_to(link: &Link, name: &str) -> bool {
    link.name == name || link.altnames.iter().any(|altname| altname == name)
}

/// Moves and renames in one request, so that nothing on the host ever sees the pod's name for it.
pub(crate) fn move_to_pod(
    cx: &Context,
    link: &Link,
    netns: &Netns,
    pod_links: &[Link],
    ifname: &str,
) -> Result<()> {
    let clashes = |altname: &&String| {
        *altname == ifname || pod_links.iter().any(|link| answers_to(link, altname))
    };
    for altname in link.altnames.iter().filter(clashes) {
        cx.host
            .delete_altname(link.index, altname)
            .step(format_args!("remove the altname {altname}"))?;
    }
    let change = LinkChange::new().netns(netns).name(ifname);
    let moved = cx.host.set_link(link.index, change);
    let is_name = moved.as_ref().is_err_and(|error| error.errno() == Some(Errno::INVAL))
        && !ifname.is_ascii();
    let moved = moved.step(format_args!("move {} into the pod as {ifname}", link.name));
    // The kernel takes the byte 0xa0, which is part of `à`, for a space.
    moved.map_err(
        |error| if is_name { error.and("choose an interface name in ASCII") } else { error },
    )
}

/// Moves the link to the host. It may arrive under another name than its own, if that is taken.
pub(crate) fn move_to_host(pod: &Netlink, link: &Link, record: &Record) -> Result<()> {
    let name = &record.original.name;
    let host = Netns::current().step("open the host's namespace")?;
    // An old kernel, such as 5.10, can remove an altname only in the namespace where it was added.
    let own = record.link().map_or(&link.altnames, |was| &was.altnames);
    for altname in link.altnames.iter().filter(|&altname| !own.contains(altname)) {
        let _ = pod.delete_altname(link.index, altname);
    }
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

pub(crate) fn set_up(netlink: &Netlink, link: &Link, up: bool) -> Result<()> {
    let step = format_args!("set {} {}", link.name, if up { "up" } else { "down" });
    patiently(step, || netlink.set_link(link.index, LinkChange::new().up(up)))
}

pub(crate) fn set_mtu(netlink: &Netlink, link: &Link, mtu: u32, driver: &str) -> Result<()> {
    let step = format_args!("set mtu {mtu} (driver {driver})");
    let write = || patiently(step, || netlink.set_link(link.index, LinkChange::new().mtu(mtu)));
    match write() {
        Err(_) if Quirk::CutsOff.of(driver) => reset(netlink, link).and_then(|()| write()),
        written => written,
    }
}

/// Empty if the link does not say.
pub(crate) fn driver(netlink: &Netlink, link: &Link) -> String {
    netlink.driver_info(&link.name).unwrap_or_default().driver
}

/// Makes a VF's driver start afresh with its PF, and leaves the link down.
pub(crate) fn reset(netlink: &Netlink, link: &Link) -> Result<()> {
    set_up(netlink, link, true)?;
    set_up(netlink, link, false)
}
