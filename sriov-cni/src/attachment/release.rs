//! The one way back. It is safe to run twice, and to kill at any point.

use std::time::Duration;

use ferrule_cni::{Attachment, Code, Error, Mac};
use ferrule_ipam::Lock;
use ferrule_link::{Errno, Link, VfSetting};

use crate::context::{Node, Patience, Step, found};
use crate::device::locate::{self, Place, RETURN_DEADLINE};
use crate::device::netdev;
use crate::device::pf::{Port, random_mac};
use crate::ipam;
use crate::store::record::Record;

/// Returns the device if the record still holds it, frees the addresses, and deletes the record.
///
/// The caller has the device's lock and has decided that the attachment is over. Whatever fails
/// stays recorded for another try, and an address is never freed while a pod may still be using it.
pub(crate) async fn release(
    node: &Node<'_>,
    record: &Record,
    attachment: &Attachment,
    _lock: &Lock,
    ipam_deadline: Duration,
) -> Result<(), Error> {
    let device = record.device();
    node.state.mend_allocation(record, attachment.netns.as_deref())?;
    let is_holder = node.state.is_holder(record)?;
    // A reboot has reset the hardware, and whatever has been done to it since is not ours to undo.
    let place =
        (is_holder && !record.predates(&node.boot_id)).then(|| reach(node, record)).transpose()?;
    // DHCP's release is sent through the interface, so it goes first.
    let external = ipam::release_external(node, record, attachment, ipam_deadline).await;
    if let Some(place) = place {
        restore(node, record, place)?;
    }
    if is_holder || node.state.allocation(&device)?.is_none() {
        node.state.deallocate(&device)?;
    }
    if let Err(error) = external.and_then(|()| ipam::release_builtin(node, record, attachment)) {
        if !record.is_returned() {
            let mut rest = record.clone();
            rest.set_returned();
            node.state.save(&rest).map_err(|further| error.clone().and(further))?;
        }
        return Err(error);
    }
    node.state.forget(&record.file)?;
    node.log.info(format_args!("released {device} from {}", record.file));
    Ok(())
}

/// Finds the netdev, or fails if a namespace that we cannot enter still has it.
pub(crate) fn reach(node: &Node, record: &Record) -> Result<Place, Error> {
    let place = match locate::locate_patiently(node, record)? {
        Place::Destroyed => recreate(node, record)?,
        place => place,
    };
    if !matches!(place, Place::Away) {
        return Ok(place);
    }
    let late = Error::new(
        Code::TRY_AGAIN,
        format_args!(
            "{} has not come back from the pod's namespace, which something still holds (see `lsns -t net`); it and its addresses stay reserved",
            record.original.host_ifname
        ),
    );
    Err(restore(node, record, Place::Away).err().into_iter().fold(late, Error::and))
}

/// A VLAN sub-interface ends with its namespace. Until then its parent refuses a second one.
fn recreate(node: &Node, record: &Record) -> Result<Place, Error> {
    let name = &record.original.host_ifname;
    let step = format_args!("make {name} again");
    let vlan = record.link().and_then(|was| was.vlan.as_ref());
    let parent =
        vlan.map(|vlan| found(node.host.link_by_name(&vlan.parent))).transpose().step(step)?;
    let Some((vlan, parent)) = vlan.zip(parent.flatten()) else {
        node.log.warning(format_args!(
            "{name} ended with the pod's namespace, and cannot be made again"
        ));
        return Ok(Place::Destroyed);
    };
    let mut patience = Patience::new(RETURN_DEADLINE);
    loop {
        match node.host.add_vlan_link(name, parent.index, &vlan.tag()) {
            Err(error) if error.errno() != Some(Errno::EXIST) => return Err(error).step(step),
            Err(_) if patience.pause() => {}
            Err(_) => return Ok(Place::Away),
            Ok(()) => return node.host.link_by_name(name).map(Place::Host).step(step),
        }
    }
}

/// Puts the device back as the record found it, whoever has changed what since.
pub(crate) fn restore(node: &Node, record: &Record, place: Place) -> Result<(), Error> {
    let settings = record.original.settings();
    let port = port(node, record, &settings)?;
    let restore_port = |wanted: fn(&VfSetting) -> bool| {
        let settings: Vec<_> = settings.iter().copied().filter(wanted).collect();
        port.as_ref().map_or(Ok(()), |port| port.restore(node, record, &settings))
    };
    let link = match place {
        Place::Pod(pod, link) => {
            // The move resets the VF, which then picks up its old address by itself. All else
            // waits until the pod has lost the VF, so that it is never on another VLAN.
            if record.mac.is_some() {
                let _ = restore_port(|setting| {
                    matches!(setting, VfSetting::Mac(_) | VfSetting::Trust(false))
                });
            }
            netdev::fetch(&pod, &link, record)?;
            let lost = || {
                Error::new(
                    Code::TRY_AGAIN,
                    format_args!("{} was moved, but is not on the host", link.name),
                )
            };
            Some(locate::on_host(node, record)?.ok_or_else(lost)?)
        }
        Place::Host(link) => Some(link),
        Place::Away | Place::Destroyed | Place::NoNetdev => None,
    };
    // No refusal by the PF is passed over: the next pod would inherit this one's VLAN or trust.
    let mut errors = Vec::from_iter(restore_port(|_| true).err());
    if let Some(link) = link {
        let (mac_was_set, failures) = restore_link(node, record, &link);
        errors.extend(worth_retrying(node, record, &link, failures));
        // Some PFs note an address that a VF sets for itself as the administrative one.
        if mac_was_set {
            errors.extend(restore_port(|setting| matches!(setting, VfSetting::Mac(_))).err());
        }
    }
    Error::all(errors)
}

/// Drops, with a warning, what the link's driver would refuse again. Keeping the record for that
/// would block the pod's deletion and the device's next ADD for ever.
fn worth_retrying(node: &Node, record: &Record, link: &Link, failures: Vec<Error>) -> Vec<Error> {
    // A link that went away meanwhile has refused nothing, and the next try looks for it again.
    if failures.is_empty() || node.host.link(link.index).is_err() {
        return failures;
    }
    let (transient, refused): (Vec<_>, _) =
        failures.into_iter().partition(|error| error.code() == Code::TRY_AGAIN);
    for error in refused {
        node.log.warning(format_args!("{} is released as it is: {error}", record.device()));
    }
    transient
}

fn port(node: &Node, record: &Record, settings: &[VfSetting]) -> Result<Option<Port>, Error> {
    let function = if settings.is_empty() { None } else { locate::function(node, record)? };
    let Some(function) = function else { return Ok(None) };
    let port = Port::of(node, &function)?;
    if port.is_none()
        && !record.options().settings().is_empty()
        && function.pf().step("find the PF")?.is_some()
    {
        let message = format_args!(
            "cannot restore the VF's settings while its PF {} has no netdev on the host",
            record.master
        );
        return Err(Error::new(Code::TRY_AGAIN, message));
    }
    Ok(port)
}

/// Tries every step. Returns whether the VF had to tell its PF of an address, and what failed.
fn restore_link(node: &Node, record: &Record, link: &Link) -> (bool, Vec<Error>) {
    let mut failures = netdev::restore(node, link, record);
    let mac = record.original.effective_mac.filter(|&mac| link.mac.map(Mac) != Some(mac));
    if let Some(mac) = mac {
        // A link can start with no address, but cannot be given none.
        let mac = if mac.is_zero() { random_mac() } else { mac };
        failures.extend(netdev::set_mac(&node.host, link, mac, record.original.admin_mac).err());
    }
    // igbvf shows the address that it had at its last reset as the permanent one.
    let is_pods = |permanent: Mac| {
        Some(permanent) != record.original.effective_mac
            && [record.mac, link.mac.map(Mac)].contains(&Some(permanent))
    };
    let needs_reset =
        record.original.effective_mac.is_some() && link.permanent_mac.map(Mac).is_some_and(is_pods);
    if needs_reset {
        failures.extend(netdev::reset(&node.host, link).err());
    }
    let up = record.link().map_or(link.up, |was| was.up);
    // A reset that failed halfway has left the link up.
    if up || link.up || !failures.is_empty() {
        failures.extend(netdev::set_up(&node.host, link, up).err());
    }
    (mac.is_some() || needs_reset, failures)
}

#[cfg(test)]
mod tests {
    use ferrule_cni::log::Log;

    use super::*;
    use crate::Sriov;

    #[test]
    fn only_a_transient_failure_or_a_vanished_link_keeps_the_record() {
        let sriov = Sriov::default();
        let node = Node::open(&sriov, Log::off(), None, &[]).unwrap();
        let is_kept = |link: &Link, errno: Errno| {
            let failed: ferrule_link::Result<()> = Err(errno.into());
            let failures = vec![failed.step("try").unwrap_err()];
            !worth_retrying(&node, &Record::default(), link, failures).is_empty()
        };
        let present = node.host.link_by_name("lo").unwrap();
        for errno in [Errno::BUSY, Errno::AGAIN, Errno::NOMEM, Errno::TIMEDOUT] {
            assert!(is_kept(&present, errno), "{errno}");
        }
        for errno in [Errno::INVAL, Errno::OPNOTSUPP, Errno::NETDOWN, Errno::IO, Errno::NODEV] {
            assert!(!is_kept(&present, errno), "{errno}");
        }
        assert!(is_kept(&Link { index: 1 << 30, ..present }, Errno::NODEV));
    }
}
