//! Putting a device back as its record found it, whoever has changed what since.

use ferrule_cni::Mac;
use ferrule_link::{Errno, Link, LinkChange, VfSetting};

use crate::context::Context;
use crate::device::locate::{self, Location, RETURN_DEADLINE};
use crate::device::netdev::{self, SPARE_NAME, random_mac};
use crate::device::pf::Pf;
use crate::device::retry::{Failure, retry};
use crate::error::{Error, Result, Step, found};
use crate::store::record::Record;

/// Finds the netdev, or fails if a namespace that we cannot enter still has it.
/// The PF's settings are restored even then, so that its user loses the pod's VLAN and trust.
pub(crate) fn reach(cx: &Context, record: &Record) -> Result<Location> {
    let location = match locate::locate_patiently(cx, record)? {
        Location::Destroyed => recreate(cx, record)?,
        location => location,
    };
    if !matches!(location, Location::Away) {
        return Ok(location);
    }
    let late = Error::NotYet(format!(
        "{} has not come back from the pod's namespace, which something still holds (see `lsns -t net`); it and its addresses stay reserved",
        record.original.name
    ));
    Err(late.after(restore(cx, record, Location::Away)))
}

/// A VLAN sub-interface ends with its namespace. Until then its parent refuses a second one.
fn recreate(cx: &Context, record: &Record) -> Result<Location> {
    let name = &record.original.name;
    let step = format_args!("make {name} again");
    let vlan = record.link().and_then(|was| was.vlan.as_ref());
    let parent = match vlan {
        Some(vlan) => found(cx.host.link_by_name(&vlan.parent)).step(step)?,
        None => None,
    };
    let (Some(vlan), Some(parent)) = (vlan, parent) else {
        cx.log.warning(format_args!(
            "{name} ended with the pod's namespace, and cannot be made again"
        ));
        return Ok(Location::Destroyed);
    };
    let is_taken = |cause: &ferrule_link::Error| cause.errno() == Some(Errno::EXIST);
    let attempt = || match cx.host.add_vlan_link(name, parent.index, &vlan.tag()) {
        Err(cause) if is_taken(&cause) => Err(Failure::Passing(Error::kernel(step, cause))),
        made => Ok(made.step(step)?),
    };
    match retry(RETURN_DEADLINE, attempt) {
        Ok(()) => cx.host.link_by_name(name).map(Location::Host).step(step),
        Err(Error::Kernel { cause, .. }) if is_taken(&cause) => Ok(Location::Away),
        Err(error) => Err(error),
    }
}

/// Brings the netdev home from `location`, and restores it and the PF's settings.
pub(crate) fn restore(cx: &Context, record: &Record, location: Location) -> Result<()> {
    let pf = pf_of(cx, record)?;
    let restore_pf = |wanted: fn(&VfSetting) -> bool| match &pf {
        Some(pf) => pf.restore(cx, record, wanted),
        None => Ok(()),
    };
    let link = match location {
        Location::Pod(pod, link) => {
            // The move resets the VF, which then picks up its old address by itself. All else
            // waits until the pod has lost the VF, so that it is never on another VLAN.
            if record.options.mac.is_some() {
                let _ = restore_pf(|setting| {
                    matches!(setting, VfSetting::Mac(_) | VfSetting::Trust(false))
                });
            }
            netdev::move_to_host(&pod, &link, record)?;
            let lost = || Error::NotYet(format!("{} was moved, but is not on the host", link.name));
            Some(locate::on_host(cx, record)?.ok_or_else(lost)?)
        }
        Location::Host(link) => Some(link),
        Location::Away | Location::Destroyed | Location::NoNetdev => None,
    };
    // No refusal by the PF is passed over: the next pod would inherit this one's VLAN or trust.
    let mut errors = Vec::from_iter(restore_pf(|_| true).err());
    if let Some(link) = link {
        let (mac_was_set, failures) = restore_link(cx, record, &link);
        errors.extend(worth_retrying(cx, record, &link, failures));
        // Some PFs note an address that a VF sets for itself as the administrative one.
        if mac_was_set {
            errors.extend(restore_pf(|setting| matches!(setting, VfSetting::Mac(_))).err());
        }
    }
    Error::all(errors)
}

/// Drops, with a warning, what the link's driver would refuse again. Keeping the record for that
/// would block the pod's deletion and the device's next ADD for ever.
fn worth_retrying(cx: &Context, record: &Record, link: &Link, failures: Vec<Error>) -> Vec<Error> {
    // A link that went away meanwhile has refused nothing, and the next try looks for it again.
    if failures.is_empty() || cx.host.link(link.index).is_err() {
        return failures;
    }
    let (transient, refused): (Vec<_>, _) = failures.into_iter().partition(Error::is_transient);
    for error in refused {
        cx.log.warning(format_args!("{} is released as it is: {error}", record.device()));
    }
    transient
}

/// The PF, if the record has settings to give back to it.
fn pf_of(cx: &Context, record: &Record) -> Result<Option<Pf>> {
    if record.original.settings().is_empty() {
        return Ok(None);
    }
    let Some(function) = locate::function(cx, record)? else { return Ok(None) };
    let pf = Pf::of(cx, &function)?;
    if pf.is_none()
        && !record.options.settings().is_empty()
        && function.pf().step("find the PF")?.is_some()
    {
        return Err(Error::NotYet(format!(
            "cannot restore the VF's settings while its PF {} has no netdev on the host",
            record.master
        )));
    }
    Ok(pf)
}

/// Tries every step. Returns whether the VF had to tell its PF of an address, and what failed.
fn restore_link(cx: &Context, record: &Record, link: &Link) -> (bool, Vec<Error>) {
    let mut failures = restore_attributes(cx, link, record);
    let mac = record.original.mac.filter(|&mac| link.mac.map(Mac) != Some(mac));
    if let Some(mac) = mac {
        // A link can start with no address, but cannot be given none.
        let mac = if mac.is_zero() { random_mac() } else { mac };
        failures.extend(netdev::set_mac(&cx.host, link, mac, record.original.admin_mac).err());
    }
    // igbvf shows the address that it had at its last reset as the permanent one.
    let is_pods = |permanent: Mac| {
        Some(permanent) != record.original.mac
            && [record.options.mac, link.mac.map(Mac)].contains(&Some(permanent))
    };
    let needs_reset =
        record.original.mac.is_some() && link.permanent_mac.map(Mac).is_some_and(is_pods);
    if needs_reset {
        failures.extend(netdev::reset(&cx.host, link).err());
    }
    let up = record.link().map_or(link.up, |was| was.up);
    // A reset that failed halfway has left the link up.
    if up || link.up || !failures.is_empty() {
        failures.extend(netdev::set_up(&cx.host, link, up).err());
    }
    (mac.is_some() || needs_reset, failures)
}

/// Gives a link on the host the names, MTU and flags that it had, but for `up`. Returns what failed.
fn restore_attributes(cx: &Context, link: &Link, record: &Record) -> Vec<Error> {
    let (host, original) = (&cx.host, &record.original);
    let mut failures = restore_names(cx, link, record);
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
fn restore_names(cx: &Context, link: &Link, record: &Record) -> Vec<Error> {
    let (host, name) = (&cx.host, &record.original.name);
    let altnames = record.link().map_or(&link.altnames, |was| &was.altnames);
    let unless_taken = |outcome: ferrule_link::Result<()>, name: &str| match outcome {
        Err(error) if error.errno() == Some(Errno::EXIST) => {
            cx.log.warning(format_args!(
                "{} cannot have the name {name} back: another link has it",
                record.device()
            ));
            Ok(false)
        }
        outcome => outcome.map(|()| true).step(format_args!("restore the name {name}")),
    };
    let restore_name = || {
        // Before Linux 6.2 a link that is up cannot be renamed.
        netdev::set_up(host, link, false)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::Sriov;

    #[test]
    fn only_a_transient_failure_or_a_vanished_link_keeps_the_record() {
        let sriov = Sriov::default();
        let cx = Context::new(&sriov, &[]).unwrap();
        let is_kept = |link: &Link, errno: Errno| {
            let failed: ferrule_link::Result<()> = Err(errno.into());
            let failures = vec![failed.step("try").unwrap_err()];
            !worth_retrying(&cx, &Record::default(), link, failures).is_empty()
        };
        let present = cx.host.link_by_name("lo").unwrap();
        for errno in [Errno::BUSY, Errno::AGAIN, Errno::NOMEM, Errno::TIMEDOUT] {
            assert!(is_kept(&present, errno), "{errno}");
        }
        for errno in [Errno::INVAL, Errno::OPNOTSUPP, Errno::NETDOWN, Errno::IO, Errno::NODEV] {
            assert!(!is_kept(&present, errno), "{errno}");
        }
        assert!(is_kept(&Link { index: 1 << 30, ..present }, Errno::NODEV));
    }
}
