//! A VF's settings, which are read and written through its physical function (PF).
//!
//! No answer is taken on trust. What was written is read back, and a refusal counts only from a PF
//! that is in a state to judge.

use std::fmt;
use std::time::Duration;

use ferrule_link::{Errno, Link, Vf, VfLinkState, VfSetting, VfVlan, clock};
use ferrule_pci::Function;

use crate::config::options::Described;
use crate::context::Context;
use crate::device::quirks::Quirk;
use crate::device::retry::{DRIVER_DEADLINE, Failure, retry};
use crate::error::{Error, Result, Step, found, is_busy, is_refusal};
use crate::store::record::{Device, Record};

/// Newer kernels end the table here.
const LONGEST_TABLE: usize = 256;
/// A reset that was under way can lose a setting, so one that does not read back is written again.
const WRITE_ATTEMPTS: u32 = 3;
const WRITE_PAUSE: Duration = Duration::from_millis(100);

/// The PF of one VF, with its netdev on the host.
pub(crate) struct Pf {
    function: Function,
    driver: String,
    is_switchdev: bool,
    /// If it has several ports, whether `link` is known to be the VF's. Writes reach that one, and reads may not.
    pub is_port_matched: Option<bool>,
    pub link: Link,
    /// The VF's number.
    pub vf: u32,
}

/// How to choose among the netdevs of a PF that has several ports.
#[derive(Clone, Copy)]
pub(crate) enum Port<'a> {
    /// The port of this netdev of the VF, if it has one.
    Of(Option<&'a Link>),
    /// The one that ADD chose.
    Recorded(&'a Record),
}

impl Pf {
    /// None for a PF, for a VF inside a virtual machine, and while the PF has no netdev here.
    pub(crate) fn of(cx: &Context, vf: &Function, port: Port) -> Result<Option<Self>> {
        const STEP: &str = "find the PF";
        let Some(function) = vf.pf().step(STEP)? else { return Ok(None) };
        let is_switchdev = function.is_switchdev().step(STEP)?;
        let netdevs = function.netdevs().step(STEP)?;
        let has_ports = netdevs.len() > 1 && !is_switchdev;
        let matched = match port {
            Port::Of(Some(link)) if has_ports => function.port_of(vf, &link.name).step(STEP)?,
            Port::Recorded(record) if record.details().is_some_and(|it| it.is_port_matched) => {
                netdevs.into_iter().find(|name| *name == record.master)
            }
            _ => None,
        };
        let is_port_matched = has_ports.then_some(matched.is_some());
        let name = matched.map_or_else(|| function.uplink(), |name| Ok(Some(name)));
        let Some(name) = name.step(STEP)? else { return Ok(None) };
        let link = found(cx.host.link_by_name(&name)).step(STEP)?;
        let driver = function.driver().step(STEP)?.unwrap_or_default();
        let number = vf.vf_index().step(STEP)?;
        Ok(link.zip(number).map(|(link, vf)| Self {
            function,
            driver,
            is_switchdev,
            is_port_matched,
            link,
            vf,
        }))
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        quirk.of(&self.driver)
    }

    /// Drivers refuse a VF's MTU above its PF's, or take it and drop the large frames.
    pub(crate) fn mtu_warning(&self, mtu: u32) -> Option<String> {
        let (name, limit) = (&self.link.name, self.link.mtu);
        (mtu > limit).then(|| {
            format!("mtu {mtu} is above the {limit} of {name}; run `ip link set {name} mtu {mtu}`, or lower it")
        })
    }

    /// A VF cannot ask a PF that is down, so what it refuses meanwhile it may yet take.
    pub(crate) fn excuse(&self, refusal: Error) -> Error {
        match self.link.up || refusal.is_transient() {
            true => refusal,
            false => Error::NotYet(format!("{refusal}; {} is down, so set it up", self.link.name)),
        }
    }

    /// What the PF holds about the VF, or None if its driver keeps no table. It waits for a VF that
    /// the table leaves out, as it does during a reset.
    pub(crate) fn read(&self, cx: &Context) -> Result<Option<Vf>> {
        retry(DRIVER_DEADLINE, || self.read_once(cx))
    }

    fn read_once(&self, cx: &Context) -> Result<Option<Vf>, Failure> {
        let table = cx.host.vf_table(self.link.index).step(format_args!("read {self}"))?;
        let Some(table) = table else { return Ok(None) };
        let is_cut = table.len() >= LONGEST_TABLE;
        match table.into_iter().find(|vf| vf.index == self.vf) {
            Some(vf) if self.hides_link_state() => {
                Ok(Some(Vf { link_state: VfLinkState::Auto, ..vf }))
            }
            None if !is_cut => Err(Failure::Passing(Error::NotYet(format!(
                "the driver {} does not list {self}, as in a reset; if that lasts, see dmesg",
                self.driver
            )))),
            vf => Ok(vf),
        }
    }

    fn hides_link_state(&self) -> bool {
        self.is_switchdev && self.has(Quirk::MisreportsLinkInSwitchdev)
    }

    /// Whether the table agrees with a setting that the driver has accepted, as far as it can tell.
    pub(crate) fn holds(&self, vf: &Vf, setting: VfSetting) -> bool {
        self.is_port_matched == Some(false) || self.shows(vf, setting)
    }

    fn shows(&self, vf: &Vf, setting: VfSetting) -> bool {
        match setting {
            VfSetting::Vlan(vlan) if self.has(Quirk::HidesVlanProtocol) => {
                vf.has(VfSetting::Vlan(VfVlan { protocol: vf.vlan.protocol, ..vlan }))
            }
            VfSetting::SpoofCheck(_) if vf.spoofchk.is_none() => true,
            VfSetting::Trust(_) if vf.trust.is_none() => true,
            _ => vf.has(setting),
        }
    }

    /// Makes the settings that `now` lacks. Every write may reset the VF, so none is made in vain.
    /// Says whether the VF must be reset before its PF will hear it again.
    pub(crate) fn apply(&self, cx: &Context, now: &Vf, settings: &[VfSetting]) -> Result<bool> {
        let lacking: Vec<_> = settings.iter().copied().filter(|&it| !now.has(it)).collect();
        let written = lacking.iter().try_for_each(|&setting| self.write(cx, setting));
        written.and_then(|()| self.confirm(cx, &lacking)).map_err(|error| match error {
            Error::OptionRefused { .. } | Error::Unsupported(_) if self.is_switchdev => {
                error.and("the card is in switchdev mode, so remove that option and configure the VF's representor")
            }
            Error::OptionRefused { .. } | Error::Unsupported(_) => {
                error.and("change or remove that option, or use a card that has it")
            }
            _ => error,
        })?;
        Ok(self.is_cut_off_by(&lacking))
    }

    /// Puts back all but the MAC, and carries on past a setting that fails. Also says whether the
    /// VF must be reset before its PF will hear it again.
    ///
    /// What ADD changed is written back even if the table does not show it, since tables hide things.
    pub(crate) fn restore(&self, cx: &Context, record: &Record, now: &Vf) -> (bool, Result<()>) {
        let asked = record.options.settings();
        let was_changed = |original: &VfSetting| {
            asked.iter().any(|it| {
                std::mem::discriminant(it) == std::mem::discriminant(original) && it != original
            })
        };
        let (mut written, mut errors) = (Vec::new(), Vec::new());
        for setting in record.original.settings() {
            let differs = match setting {
                VfSetting::Mac(_) => continue,
                VfSetting::LinkState(_) if self.hides_link_state() => continue,
                _ => !self.shows(now, setting),
            };
            match (differs || was_changed(&setting)).then(|| self.write(cx, setting)) {
                Some(Ok(())) => written.push(setting),
                // ADD was refused in the same way, and so changed nothing.
                Some(Err(Error::OptionRefused { .. } | Error::NoLink(_))) if !differs => {}
                Some(Err(error)) => errors.push(error),
                None => {}
            }
        }
        errors.extend(self.confirm(cx, &written).err());
        (self.is_cut_off_by(&written), Error::all(errors))
    }

    fn is_cut_off_by(&self, written: &[VfSetting]) -> bool {
        let cuts = |it: &VfSetting| matches!(it, VfSetting::Trust(_) | VfSetting::LinkState(_));
        self.has(Quirk::CutsOff) && written.iter().any(cuts)
    }

    /// Reads back settings that the driver has accepted.
    pub(crate) fn confirm(&self, cx: &Context, written: &[VfSetting]) -> Result<()> {
        let mut lost = written.to_vec();
        for attempt in 1.. {
            let Some(now) = (!lost.is_empty()).then(|| self.read(cx)).transpose()?.flatten() else {
                break;
            };
            lost.retain(|&setting| !self.holds(&now, setting));
            match lost.first() {
                None => break,
                Some(&setting) if attempt == WRITE_ATTEMPTS => {
                    let step = self.step(setting);
                    return Err(Error::Unsupported(format!(
                        "cannot {step}: it was accepted, but does not read back"
                    )));
                }
                Some(_) => clock::sleep(WRITE_PAUSE),
            }
            lost.iter().try_for_each(|&setting| self.write(cx, setting))?;
        }
        Ok(())
    }

    pub(crate) fn write(&self, cx: &Context, setting: VfSetting) -> Result<()> {
        cx.log.debug(format_args!("setting {} on {self}", Described(setting)));
        let mut was_refused = false;
        retry(DRIVER_DEADLINE, || {
            // i40e takes one VF operation at a time, and answers the others with EAGAIN.
            let _turn = cx.store.lock(&Device::Function(self.function.address()))?;
            let Err(cause) = cx.host.set_vf(self.link.index, self.vf, setting) else {
                return Ok(());
            };
            let (step, is_repeated) = (self.step(setting), std::mem::take(&mut was_refused));
            // EINVAL is also the answer in a reset, and for a rate while there is no link.
            if cause.errno() == Some(Errno::INVAL) {
                self.check_ready(cx, setting)?;
                was_refused = true;
            }
            Err(match (is_busy(&cause) || was_refused && !is_repeated, is_refusal(&cause)) {
                (true, _) => Failure::Passing(Error::NotYet(format!("cannot {step}: {cause}"))),
                (_, true) => Failure::Final(Error::OptionRefused { step, cause }),
                _ => Failure::Final(Error::kernel(step, cause)),
            })
        })
    }

    fn check_ready(&self, cx: &Context, setting: VfSetting) -> Result<(), Failure> {
        self.read_once(cx)?;
        if let VfSetting::Rate { .. } = setting
            && !cx.host.link(self.link.index).step("read the PF")?.carrier
        {
            let (step, name) = (self.step(setting), &self.link.name);
            let message =
                format!("cannot {step} while {name} has no link; set it up, and check its cable");
            return Err(Failure::Passing(Error::NoLink(message)));
        }
        Ok(())
    }

    fn step(&self, setting: VfSetting) -> String {
        format!("set {} on {self} (driver {})", Described(setting), self.driver)
    }
}

impl fmt::Display for Pf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VF {} of {}", self.vf, self.link.name)
    }
}
