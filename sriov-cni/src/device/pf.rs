//! A VF's settings, which are read and written through its physical function (PF).

use std::fmt;

use ferrule_cni::Mac;
use ferrule_link::{Errno, Link, Vf, VfSetting};
use ferrule_pci::Function;

use crate::config::options::Described;
use crate::context::Context;
use crate::device::netdev::random_mac;
use crate::device::retry::{DRIVER_DEADLINE, Failure, retry};
use crate::error::{Error, Result, Step, found, is_busy};
use crate::store::record::{Device, Record};

/// The PF of one VF, with its netdev on the host.
pub(crate) struct Pf {
    function: Function,
    pub link: Link,
    /// The VF's number.
    pub vf: u32,
}

impl Pf {
    /// Drivers let a VF's MTU pass its PF's, and the port then drops the large frames.
    pub(crate) fn mtu_warning(&self, mtu: u32) -> Option<String> {
        let (name, limit) = (&self.link.name, self.link.mtu);
        (mtu > limit).then(|| {
            format!("mtu {mtu} is above the {limit} of {name}; run `ip link set {name} mtu {mtu}`, or lower it")
        })
    }

    /// None for a PF, for a VF inside a virtual machine, and while the PF has no netdev here.
    pub(crate) fn of(cx: &Context, vf: &Function) -> Result<Option<Self>> {
        const STEP: &str = "find the PF";
        let Some(function) = vf.pf().step(STEP)? else { return Ok(None) };
        let Some(name) = function.uplink().step(STEP)? else { return Ok(None) };
        let link = found(cx.host.link_by_name(&name)).step(STEP)?;
        Ok(link.zip(vf.vf_index().step(STEP)?).map(|(link, vf)| Self { function, link, vf }))
    }

    /// What the PF holds about the VF. Some drivers keep no such table.
    pub(crate) fn read(&self, cx: &Context) -> Result<Option<Vf>> {
        let vfs = cx.host.vfs(self.link.index).step(format_args!("read {self}"))?;
        Ok(vfs.into_iter().find(|vf| vf.index == self.vf))
    }

    /// Makes the settings that `now` lacks. Every write may reset the VF, so none is made in vain.
    pub(crate) fn apply(&self, cx: &Context, now: &Vf, settings: &[VfSetting]) -> Result<()> {
        for &setting in settings.iter().filter(|&&setting| !now.has(setting)) {
            self.write(cx, setting).map_err(|error| match error {
                Error::OptionRefused { .. } => {
                    error.and("change or remove that option, or use a card that has it")
                }
                _ => error,
            })?;
        }
        Ok(())
    }

    /// Puts back the `wanted` settings that differ now, and carries on past one that fails.
    pub(crate) fn restore(
        &self,
        cx: &Context,
        record: &Record,
        wanted: fn(&VfSetting) -> bool,
    ) -> Result<()> {
        let Some(now) = self.read(cx)? else { return Ok(()) };
        let effective_mac = record.original.mac;
        let shows_own_mac =
            effective_mac == Some(Mac(now.mac)) && record.options.mac != effective_mac;
        let differs = |setting: &VfSetting| match setting {
            // Intel's PFs list the address that a VF gave itself. On igb that entry is the VF's
            // receive filter, and clearing it would leave the VF deaf.
            VfSetting::Mac([0, 0, 0, 0, 0, 0]) if shows_own_mac => false,
            // Go records a guess where the driver does not say.
            VfSetting::SpoofCheck(_) if now.spoofchk.is_none() => false,
            VfSetting::Trust(_) if now.trust.is_none() => false,
            setting => !now.has(*setting),
        };
        let restore = |setting| match self.write(cx, setting) {
            // Some drivers cannot go back to no MAC. The pod's must not stay all the same.
            Err(Error::OptionRefused { .. }) if setting == VfSetting::Mac([0; 6]) => {
                self.write(cx, VfSetting::Mac(effective_mac.unwrap_or_else(random_mac).0))
            }
            written => written,
        };
        let settings = record.original.settings().into_iter().filter(wanted).filter(differs);
        Error::all(settings.map(restore).filter_map(Result::err))
    }

    fn write(&self, cx: &Context, setting: VfSetting) -> Result<()> {
        // i40e takes one VF operation at a time, and answers the others with EAGAIN.
        let _turn = cx.store.lock(&Device::Function(self.function.address()))?;
        cx.log.debug(format_args!("setting {} on {self}", Described(setting)));
        let step = || {
            let driver = self.function.driver().ok().flatten().unwrap_or_default();
            format!("set {} on {self} (driver {driver})", Described(setting))
        };
        retry(DRIVER_DEADLINE, || match cx.host.set_vf(self.link.index, self.vf, setting) {
            Ok(()) if self.took(cx, setting)? => Ok(()),
            Ok(()) => {
                let message = format!("cannot {}: it was accepted, but does not read back", step());
                Err(Failure::Passing(Error::NotYet(message)))
            }
            Err(cause) if is_busy(&cause) => Err(Failure::Passing(Error::kernel(step(), cause))),
            Err(cause) if is_unsupported(&cause) => {
                Err(Failure::Final(Error::OptionRefused { step: step(), cause }))
            }
            Err(cause) => Err(Failure::Final(Error::kernel(step(), cause))),
        })
    }

    /// A MAC can be lost to a reset that was under way. Where one is cleared, the VF may at once
    /// announce its own, so zero is not read back.
    fn took(&self, cx: &Context, setting: VfSetting) -> Result<bool> {
        match setting {
            VfSetting::Mac(mac) if mac != [0; 6] => {
                Ok(self.read(cx)?.is_some_and(|vf| vf.mac == mac))
            }
            _ => Ok(true),
        }
    }
}

impl fmt::Display for Pf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VF {} of {}", self.vf, self.link.name)
    }
}

fn is_unsupported(error: &ferrule_link::Error) -> bool {
    let refusals =
        [Errno::OPNOTSUPP, Errno::PROTONOSUPPORT, Errno::INVAL, Errno::RANGE, Errno::ADDRNOTAVAIL];
    error.errno().is_some_and(|errno| refusals.contains(&errno))
}
