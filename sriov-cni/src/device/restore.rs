//! Putting a device back as its record found it, whoever has changed what since.

use ferrule_link::{Errno, Link, LinkChange};

use crate::context::Context;
use crate::device::locate::{self, Location, RETURN_DEADLINE};
use crate::device::mac::{self, Restorer};
use crate::device::netdev::{self, SPARE_NAME};
use crate::device::pf::{Pf, Port};
use crate::device::quirks::Quirk;
use crate::device::retry::{Failure, patiently, retry};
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
    // Nothing can be restored while the VF is not listed, but the pod must still lose it.
    let (pf, listed) = match pf.as_ref().map(|pf| pf.read(cx)).transpose() {
        Ok(now) => (pf.as_ref().zip(now.flatten()), Ok(())),
        Err(unlisted) => (None, Err(unlisted)),
    };
    let mac = Restorer::new(cx, record, pf.as_ref().map(|(pf, _)| *pf));
    let link = match location {
        Location::Pod(pod, link) => {
            // The move resets the VF, which then picks up its old address by itself. All else
            // waits until the pod has lost the VF, so that it is never on another VLAN.
            let _ = mac.tell();
            netdev::move_to_host(&pod, &link, record)?;
            let lost = || Error::NotYet(format!("{} was moved, but is not on the host", link.name));
            Some(locate::on_host(cx, record)?.ok_or_else(lost)?)
        }
        Location::Host(link) => Some(link),
        Location::Away | Location::Destroyed | Location::NoNetdev => None,
    };
    listed?;

    // No refusal by the PF is passed over: the next pod would inherit this one's VLAN or trust.
    let (is_cut_off, restored) =
        pf.as_ref().map_or((false, Ok(())), |(pf, now)| pf.restore(cx, record, now));
    let mut errors = Vec::from_iter([restored, mac.tell()].into_iter().filter_map(Result::err));
    let Some(link) = link else {
        errors.extend(
            [mac.finish(None).0, clear_new_netdev(cx, record)].into_iter().filter_map(Result::err),
        );
        return Error::all(errors);
    };
    let mut failures = restore_names(cx, &link, record);
    failures.extend(is_cut_off.then(|| netdev::reset(&cx.host, &link).err()).flatten());
    // ethtool goes by the name, and a reset may have changed the address.
    let link = cx.host.link(link.index).step("read the netdev")?;
    failures.extend(restore_attributes(cx, &link, record));
    let (entry, address) = mac.finish(Some(&link));
    errors.extend(entry.err());
    failures.extend(address.err());
    let up = record.link().map_or(link.up, |was| was.up);
    // A reset that failed halfway has left the link up.
    if up || link.up || !failures.is_empty() {
        failures.extend(netdev::set_up(&cx.host, &link, up).err());
    }
    let excuse = |failure| pf.iter().fold(failure, |failure, (pf, _)| pf.excuse(failure));
    errors.extend(worth_retrying(cx, record, &link, failures.into_iter().map(excuse).collect()));
    Error::all(errors)
}

/// A VF that was lent under a userspace driver may have a kernel one by now, which started with the pod's address.
fn clear_new_netdev(cx: &Context, record: &Record) -> Result<()> {
    let Some(pods) = record.options.mac.filter(|_| !record.has_netdev()) else { return Ok(()) };
    let Some(link) = locate::on_host(cx, record)?.filter(|link| link.mac == Some(pods.0)) else {
        return Ok(());
    };
    let entry = record.original.admin_mac.filter(|mac| !mac.is_zero());
    mac::set(&cx.host, &link, entry.unwrap_or_else(mac::random), None, entry.is_some())?;
    if Quirk::LearnsMacAtClose.of(&netdev::driver(&cx.host, &link)) {
        netdev::reset(&cx.host, &link)?;
    }
    netdev::set_up(&cx.host, &link, link.up)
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
    let pf = Pf::of(cx, &function, Port::Recorded(record))?;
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

/// Gives a link on the host the MTU, flags and other attributes that it had, but for `up`. Returns what failed.
fn restore_attributes(cx: &Context, link: &Link, record: &Record) -> Vec<Error> {
    let (host, mtu) = (&cx.host, record.original.mtu);
    let mut failures = Vec::new();
    // First, since a driver may refuse an MTU while it has an XDP program.
    if let Some(was) = record.link().map(|was| &was.attributes).filter(|was| !was.is_empty()) {
        let now = host.attributes(link).step("read the netdev").unwrap_or_else(|error| {
            failures.push(error);
            was.clone()
        });
        // Backwards, so that XDP, the rules and RSS no longer need a queue when the channels change.
        for (name, value) in
            was.iter().rev().filter(|(name, value)| now.get(*name).is_some_and(|now| now != *value))
        {
            let restored =
                patiently(format_args!("restore {name}"), || host.set_attribute(link, name, value));
            let hint = (name == "xdp")
                .then_some("if a BPF link holds the program, run `bpftool link detach`");
            failures.extend(restored.err().map(|error| hint.into_iter().fold(error, Error::and)));
        }
    }
    if ![0, link.mtu].contains(&mtu) {
        failures.extend(netdev::set_mtu(host, link, mtu, &netdev::driver(host, link)).err());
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
