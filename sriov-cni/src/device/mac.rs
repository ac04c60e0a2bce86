//! A VF's MAC address, which is in two places: on its netdev, and in its PF's table.
//!
//! An entry that was written through the PF is *pinned*: an untrusted VF cannot change it. But Intel's
//! and Broadcom's tables also *mirror* an address that the VF chose, and look the same either way.
//! Writing such an entry back would pin it, and a later pod's bond could not change its address.

use std::time::Duration;

use ferrule_cni::Mac;
use ferrule_link::{Errno, Link, LinkChange, Netlink, Vf, VfSetting};

use crate::config::options::Options;
use crate::context::Context;
use crate::device::eligibility::Eligible;
use crate::device::netdev;
use crate::device::pf::Pf;
use crate::device::quirks::Quirk;
use crate::device::retry::{DRIVER_DEADLINE, Failure, patiently, retry};
use crate::error::{Error, Result, Step};
use crate::store::record::{Pin, Record};

/// How long a VF that learns its address by itself is left to do so.
const LEARNING_DEADLINE: Duration = Duration::from_secs(2);
const NONE: [u8; 6] = [0; 6];

/// A locally administered unicast address.
pub(crate) fn random() -> Mac {
    let mut mac = [0x02; 6];
    fastrand::fill(&mut mac[1..]);
    Mac(mac)
}

/// The address that the pod must have though its config names none, or spoof checking would drop all that it sends.
pub(crate) fn implied(pf: &Pf, vf: &Vf, link: Option<&Link>, options: &Options) -> Option<Mac> {
    let is_checked =
        options.spoofchk.or(vf.spoofchk) == Some(true) && pf.has(Quirk::ChecksEntryOnly);
    let own = link.and_then(|link| link.mac);
    let known = [Some(vf.mac), own].into_iter().flatten().find(|&mac| mac != NONE);
    is_checked.then(|| known.map_or_else(random, Mac))
}

/// What is known of the entry without trying, before ADD writes `wanted` there.
pub(crate) fn pin_of(
    cx: &Context,
    device: &Eligible,
    instance: Option<u64>,
    vf: &Vf,
    wanted: Option<Mac>,
) -> Option<Pin> {
    let Some(link) = &device.link else {
        return (cx.store.note(&device.id) == mirror_note(cx, instance, vf.mac))
            .then_some(Pin::Free);
    };
    let may_be_mirror = link.mac == Some(vf.mac);
    // A trusted VF may change a pinned address too, so trying would show nothing.
    let can_try = may_be_mirror && vf.mac != NONE && vf.trust != Some(true);
    (can_try && wanted.is_some_and(|wanted| wanted.0 != vf.mac)).then_some(Pin::Untried)
}

/// A VF with no netdev cannot be tried. So DEL notes an address that stays in an entry which it has cleared.
fn mirror_note(cx: &Context, instance: Option<u64>, entry: [u8; 6]) -> String {
    format!("{} {} mirrors {}\n", cx.boot_id, instance.unwrap_or_default(), Mac(entry))
}

/// Has the VF take another address. If the table follows, its entry was not pinned.
pub(crate) fn try_pin(cx: &Context, pf: &Pf, link: &Link) -> Result<Pin> {
    let other = random();
    request(&cx.host, link, other, &netdev::driver(&cx.host, link))?;
    Ok(if pf.read(cx)?.is_some_and(|vf| vf.mac == other.0) { Pin::Free } else { Pin::Pinned })
}

/// Gives a link the address `mac`, and may leave it down. If it will take none but `fallback`, that will do.
/// `is_told` says that its PF has just been given one of the two.
pub(crate) fn set(
    netlink: &Netlink,
    link: &Link,
    mac: Mac,
    fallback: Option<Mac>,
    is_told: bool,
) -> Result<()> {
    let driver = netdev::driver(netlink, link);
    let has = |wanted: Option<Mac>| {
        Ok::<_, Error>(current(netlink, link)?.is_some_and(|it| it == mac || Some(it) == wanted))
    };
    let not_yet = || {
        Failure::Passing(Error::NotYet(format!(
            "the MAC {mac} of {} does not read back",
            link.name
        )))
    };
    if is_told && Quirk::LearnsMacByItself.of(&driver) {
        // If it does not, asking may still help.
        let _ = retry(LEARNING_DEADLINE, || if has(fallback)? { Ok(()) } else { Err(not_yet()) });
    }
    let takes_fallback = || match fallback.filter(|it| !it.is_zero() && *it != mac) {
        Some(other) => request(netlink, link, other, "").map(|refusal| refusal.is_none()),
        None => Ok(false),
    };
    let mut driver = driver.as_str();
    retry(DRIVER_DEADLINE, || {
        if has(None)? {
            return Ok(());
        }
        // One reset is enough.
        match request(netlink, link, mac, std::mem::take(&mut driver))? {
            None if has(None)? => Ok(()),
            None => Err(not_yet()),
            Some(_) if has(fallback)? || takes_fallback()? => Ok(()),
            Some(refusal) if is_told => Err(Failure::Passing(refusal)),
            Some(refusal) => Err(Failure::Final(refusal)),
        }
    })
}

/// Asks the link's `driver` for the address. Gives the refusal if its PF did not allow that.
fn request(netlink: &Netlink, link: &Link, mac: Mac, driver: &str) -> Result<Option<Error>> {
    let step = format_args!("set the MAC {mac} on {}", link.name);
    let write = || match patiently(step, || {
        netlink.set_link(link.index, LinkChange::new().mac(mac.0))
    }) {
        Err(Error::Kernel { step, cause })
            if matches!(cause.errno(), Some(Errno::ADDRNOTAVAIL | Errno::PERM | Errno::ACCESS)) =>
        {
            Ok(Some(Error::OptionRefused { step, cause }))
        }
        written => written.map(|()| None),
    };
    match write()? {
        Some(_) if Quirk::LearnsMacAtClose.of(driver) => {
            netdev::reset(netlink, link)?;
            if current(netlink, link)? == Some(mac) { Ok(None) } else { write() }
        }
        refusal => Ok(refusal),
    }
}

fn current(netlink: &Netlink, link: &Link) -> Result<Option<Mac>> {
    Ok(netlink.link(link.index).step(format_args!("read the MAC of {}", link.name))?.mac.map(Mac))
}

/// A record's two addresses, on their way back.
pub(crate) struct Restorer<'a> {
    cx: &'a Context<'a>,
    record: &'a Record,
    /// With its entry before ADD, if the record has that.
    pf: Option<(&'a Pf, Mac)>,
}

impl<'a> Restorer<'a> {
    pub(crate) fn new(cx: &'a Context<'a>, record: &'a Record, pf: Option<&'a Pf>) -> Self {
        Self { cx, record, pf: pf.zip(record.original.admin_mac) }
    }

    /// Whether ADD may have pinned an address of its own.
    pub(crate) fn has_pinned(&self) -> bool {
        let Record { options, original, .. } = self.record;
        match self.record.pin() {
            Some(Pin::Untried) => false,
            Some(Pin::Free) => options.mac.is_some(),
            _ => options.mac.is_some() && options.mac != original.admin_mac,
        }
    }

    /// Pins the address that the netdev is to have, in the place of the pod's. The VF learns it at its next reset.
    pub(crate) fn tell(&self) -> Result<()> {
        let Some((pf, was)) = self.pf.filter(|_| self.has_pinned()) else { return Ok(()) };
        let was = Some(was).filter(|_| self.record.pin() != Some(Pin::Free));
        match [was, self.record.original.mac].into_iter().flatten().find(|mac| !mac.is_zero()) {
            Some(home) => self.write(pf, home),
            None => Ok(()),
        }
    }

    /// After [`tell`](Self::tell), gives the netdev its address and the table its entry. It may leave the link down.
    /// The second outcome is the netdev's, which may refuse for good.
    pub(crate) fn finish(&self, link: Option<&Link>) -> (Result<()>, Result<()>) {
        // A link can start with no address, but cannot be given none.
        let own = self.record.original.mac.map(|mac| if mac.is_zero() { random() } else { mac });
        let link = link.zip(own);
        let host = &self.cx.host;
        let mut entry = Ok(());
        if !self.has_pinned() {
            // From the VF's side first, which pins nothing.
            if let Some((link, own)) = link.filter(|(link, own)| link.mac != Some(own.0)) {
                let _ = request(host, link, own, &netdev::driver(host, link));
            }
            entry = self.restore_entry();
        }
        let fallback = self.record.original.admin_mac;
        let on_link = link.map_or(Ok(()), |(link, own)| {
            set(host, link, own, fallback, self.has_pinned())?;
            self.forget_permanent(link)
        });
        let on_link =
            on_link.map_err(|error| self.pf.iter().fold(error, |error, (pf, _)| pf.excuse(error)));
        // The pin stays until the VF has had its chance to learn from it.
        if self.has_pinned() && !on_link.as_ref().is_err_and(Error::is_transient) {
            entry = self.restore_entry();
        }
        (
            entry,
            on_link.and_then(|()| link.map_or(Ok(()), |(link, own)| self.refresh_entry(link, own))),
        )
    }

    /// Some VFs show the address that they had at their last reset as the permanent one.
    fn forget_permanent(&self, before: &Link) -> Result<()> {
        let (host, Record { options, original, .. }) = (&self.cx.host, self.record);
        let is_pods = |mac: Mac| {
            Some(mac) != original.mac && [options.mac, before.mac.map(Mac)].contains(&Some(mac))
        };
        let is_stale = before.permanent_mac.map(Mac).is_some_and(is_pods);
        if is_stale && Quirk::LearnsMacAtClose.of(&netdev::driver(host, before)) {
            netdev::reset(host, before)?;
        }
        Ok(())
    }

    fn restore_entry(&self) -> Result<()> {
        let Some((pf, was)) = self.pf else { return Ok(()) };
        let own = self.record.original.mac;
        let is_free = self.is_free();
        let may_be_free = is_free || own == Some(was) && self.record.pin() != Some(Pin::Pinned);
        let Some(now) = pf.read(self.cx)?.map(|vf| Mac(vf.mac)) else { return Ok(()) };
        // A mirror comes and goes as the VF goes up and down.
        if !self.has_pinned() && may_be_free && (now.is_zero() || Some(now) == own) {
            return Ok(());
        }
        match is_free {
            true if now.is_zero() && !self.has_pinned() => Ok(()),
            true => self.clear(pf, now).and_then(|()| self.note_mirror(pf)),
            false => self.write(pf, was),
        }
    }

    /// An empty entry is not read back, since the VF may at once announce its own address.
    fn clear(&self, pf: &Pf, now: Mac) -> Result<()> {
        let clear = || pf.write(self.cx, VfSetting::Mac(NONE));
        match clear() {
            // A reset has dropped the filter and kept the entry, and ixgbe cannot delete what is not there.
            Err(Error::Kernel { cause, .. }) if cause.errno() == Some(Errno::NOMEM) => {
                pf.write(self.cx, VfSetting::Mac(now.0)).and_then(|()| clear())
            }
            // Some drivers cannot go back to no MAC. The pod's must not stay all the same.
            Err(Error::OptionRefused { .. }) => {
                self.write(pf, self.record.original.mac.unwrap_or_else(random))
            }
            cleared => cleared,
        }
    }

    fn note_mirror(&self, pf: &Pf) -> Result<()> {
        let Self { cx, record, .. } = self;
        let Some(details) = record.details().filter(|_| !record.has_netdev()) else {
            return Ok(());
        };
        match pf.read(cx)?.filter(|vf| vf.mac != NONE) {
            Some(vf) => {
                cx.store.set_note(&record.device(), &mirror_note(cx, details.instance, vf.mac))
            }
            None => Ok(()),
        }
    }

    /// Has the VF announce its address, where the cleared entry leaves it deaf or still mirrors the pod's.
    fn refresh_entry(&self, link: &Link, own: Mac) -> Result<()> {
        let Some((pf, _)) = self.pf.filter(|_| self.has_pinned() && self.is_free()) else {
            return Ok(());
        };
        let (host, driver) = (&self.cx.host, netdev::driver(&self.cx.host, link));
        let is_wrong = |entry| {
            if entry == NONE { Quirk::DeafWithoutEntry.of(&driver) } else { entry != own.0 }
        };
        if pf.read(self.cx)?.is_some_and(|vf| is_wrong(vf.mac)) {
            // The kernel passes only a change on to the driver.
            request(host, link, random(), &driver)?;
            set(host, link, own, None, false)?;
        }
        Ok(())
    }

    /// Whether the entry is known not to have been pinned before ADD.
    fn is_free(&self) -> bool {
        self.pf.is_some_and(|(_, was)| was.is_zero()) || self.record.pin() == Some(Pin::Free)
    }

    fn write(&self, pf: &Pf, mac: Mac) -> Result<()> {
        let Some(now) = pf.read(self.cx)? else { return Ok(()) };
        pf.apply(self.cx, &now, &[VfSetting::Mac(mac.0)]).map(drop)
    }
}
