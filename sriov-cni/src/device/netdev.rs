//! The device's own interface: moving it between the host and a pod, and setting its MAC.

use std::mem;

use ferrule_cni::Mac;
use ferrule_link::{Errno, Link, LinkChange, Netlink, Netns};

use crate::context::Context;
use crate::device::retry::{DRIVER_DEADLINE, Failure, retry};
use crate::error::{Error, Result, Step, is_busy};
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
    cx.host
        .set_link(link.index, change)
        .step(format_args!("move {} into the pod as {ifname}", link.name))
}

/// Moves the link to the host. It may arrive under another name than its own, if that is taken.
pub(crate) fn move_to_host(pod: &Netlink, link: &Link, record: &Record) -> Result<()> {
    let name = &record.original.name;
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

pub(crate) fn set_up(netlink: &Netlink, link: &Link, up: bool) -> Result<()> {
    let word = if up { "up" } else { "down" };
    netlink
        .set_link(link.index, LinkChange::new().up(up))
        .step(format_args!("set {} {word}", link.name))
}

/// Makes a VF's driver start afresh with its PF, and leaves the link down.
pub(crate) fn reset(netlink: &Netlink, link: &Link) -> Result<()> {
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
) -> Result<()> {
    let step = format_args!("set the MAC {mac} on {}", link.name);
    let current = || netlink.link(link.index).map(|link| link.mac.map(Mac)).step(step);
    let write = || netlink.set_link(link.index, LinkChange::new().mac(mac.0));
    let is_forbidden = |error: &ferrule_link::Error| {
        matches!(error.errno(), Some(Errno::ADDRNOTAVAIL | Errno::PERM | Errno::ACCESS))
    };
    let mut was_reset = false;
    retry(DRIVER_DEADLINE, || {
        let mut written = write();
        if written.as_ref().is_err_and(is_forbidden) && !mem::replace(&mut was_reset, true) {
            reset(netlink, link)?;
            if current()? == Some(mac) {
                return Ok(());
            }
            written = write();
        }
        let (fallback, failure) = match written {
            Ok(()) => (None, Error::NotYet(format!("cannot {step}: it does not read back"))),
            Err(cause) if is_busy(&cause) => (None, Error::kernel(step, cause)),
            Err(cause) if is_forbidden(&cause) => (fallback, Error::kernel(step, cause)),
            Err(cause) => return Err(Failure::Final(Error::kernel(step, cause))),
        };
        match current()? {
            Some(now) if now == mac || Some(now) == fallback => Ok(()),
            _ => Err(Failure::Passing(failure)),
        }
    })
}

/// A locally administered unicast address.
pub(crate) fn random_mac() -> Mac {
    let mut mac = [0x02; 6];
    fastrand::fill(&mut mac[1..]);
    Mac(mac)
}
