//! The PF's side of a VF.

use std::fmt;
use std::time::Duration;

use ferrule_cni::{Code, Error, Mac};
use ferrule_link::{Errno, Link, Vf, VfSetting, VlanProtocol};
use ferrule_pci::Function;

use crate::context::{Node, Patience, Step, found, is_busy};
use crate::store::record::{Device, Record};

/// Intel's drivers reset a VF in the background after a change, and are busy until that ends.
pub(crate) const DRIVER_DEADLINE: Duration = Duration::from_secs(5);

/// A VF's place on a PF whose netdev is on the host.
pub(crate) struct Port {
    function: Function,
    pub link: Link,
    pub vf: u32,
}

/// A setting, in the words of the config.
pub(crate) struct Described(pub VfSetting);

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |on| if on { "on" } else { "off" };
        match self.0 {
            VfSetting::Mac(mac) => write!(f, "mac {}", Mac(mac)),
            VfSetting::Vlan(vlan) => {
                write!(f, "vlan {}", vlan.id)?;
                if vlan.qos != 0 {
                    write!(f, " with vlanQoS {}", vlan.qos)?;
                }
                if vlan.protocol != VlanProtocol::Dot1Q {
                    write!(f, " with vlanProto {}", vlan.protocol)?;
                }
                Ok(())
            }
            VfSetting::Rate { min: 0, max } => write!(f, "max_tx_rate {max}"),
            VfSetting::Rate { min, max: 0 } => write!(f, "min_tx_rate {min}"),
            VfSetting::Rate { min, max } => write!(f, "min_tx_rate {min} with max_tx_rate {max}"),
            VfSetting::SpoofCheck(on) => write!(f, "spoofchk {}", word(on)),
            VfSetting::Trust(on) => write!(f, "trust {}", word(on)),
            VfSetting::LinkState(state) => write!(f, "link_state {state}"),
        }
    }
}

impl Port {
    /// None for a PF, for a VF inside a virtual machine, and while the PF has no netdev here.
    pub(crate) fn of(node: &Node, vf: &Function) -> Result<Option<Self>, Error> {
        const STEP: &str = "find the PF";
        let Some(function) = vf.pf().step(STEP)? else { return Ok(None) };
        let Some(name) = function.uplink().step(STEP)? else { return Ok(None) };
        let link = found(node.host.link_by_name(&name)).step(STEP)?;
        Ok(link.zip(vf.vf_index().step(STEP)?).map(|(link, vf)| Self { function, link, vf }))
    }

    /// What the PF holds about the VF. Some drivers keep no such table.
    pub(crate) fn read(&self, node: &Node) -> Result<Option<Vf>, Error> {
        let vfs = node.host.vfs(self.link.index).step(format_args!("read {self}"))?;
        Ok(vfs.into_iter().find(|vf| vf.index == self.vf))
    }

    /// Makes the settings that `now` lacks. Every write may reset the VF, so none is made in vain.
    pub(crate) fn apply(&self, node: &Node, now: &Vf, settings: &[VfSetting]) -> Result<(), Error> {
        for &setting in settings.iter().filter(|&&setting| !now.has(setting)) {
            self.write(node, setting).map_err(|error| match error.code() {
                Code::UNSUPPORTED_FIELD => {
                    error.and("change or remove that option, or use a card that has it")
                }
                _ => error,
            })?;
        }
        Ok(())
    }

    /// Puts back the settings that differ now, and carries on past one that fails.
    pub(crate) fn restore(
        &self,
        node: &Node,
        record: &Record,
        settings: &[VfSetting],
    ) -> Result<(), Error> {
        let Some(now) = self.read(node)? else { return Ok(()) };
        let effective_mac = record.original.effective_mac;
        let shows_own_mac = effective_mac == Some(Mac(now.mac)) && record.mac != effective_mac;
        let differs = |setting: &&VfSetting| match setting {
            // Intel's PFs list the address that a VF gave itself. On igb that entry is the VF's
            // receive filter, and clearing it would leave the VF deaf.
            VfSetting::Mac([0, 0, 0, 0, 0, 0]) if shows_own_mac => false,
            // Go records a guess where the driver does not say.
            VfSetting::SpoofCheck(_) if now.spoofchk.is_none() => false,
            VfSetting::Trust(_) if now.trust.is_none() => false,
            setting => !now.has(**setting),
        };
        let restore = |&setting: &VfSetting| match self.write(node, setting) {
            // Some drivers cannot go back to no MAC. The pod's must not stay all the same.
            Err(error)
                if error.code() == Code::UNSUPPORTED_FIELD && setting == VfSetting::Mac([0; 6]) =>
            {
                self.write(node, VfSetting::Mac(effective_mac.unwrap_or_else(random_mac).0))
            }
            written => written,
        };
        Error::all(settings.iter().filter(differs).filter_map(|setting| restore(setting).err()))
    }

    fn write(&self, node: &Node, setting: VfSetting) -> Result<(), Error> {
        // i40e takes one VF operation at a time, and answers the others with EAGAIN.
        let _turn = node.state.lock(&Device::Function(self.function.address()))?;
        node.log.debug(format_args!("setting {} on {self}", Described(setting)));
        let mut patience = Patience::new(DRIVER_DEADLINE);
        loop {
            let (code, cause) = match node.host.set_vf(self.link.index, self.vf, setting) {
                Ok(()) if self.took(node, setting)? => return Ok(()),
                Ok(()) => (Code::TRY_AGAIN, "it was accepted, but does not read back".to_owned()),
                Err(error) if is_busy(&error) => (Code::TRY_AGAIN, error.to_string()),
                Err(error) if is_unsupported(&error) => {
                    (Code::UNSUPPORTED_FIELD, error.to_string())
                }
                Err(error) => (Code::INTERNAL, error.to_string()),
            };
            if code != Code::TRY_AGAIN || !patience.pause() {
                let driver = self.function.driver().ok().flatten().unwrap_or_default();
                let setting = Described(setting);
                return Err(Error::new(
                    code,
                    format_args!("cannot set {setting} on {self} (driver {driver}): {cause}"),
                ));
            }
        }
    }

    /// A MAC can be lost to a reset that was under way. Where one is cleared, the VF may at once
    /// announce its own, so zero is not read back.
    fn took(&self, node: &Node, setting: VfSetting) -> Result<bool, Error> {
        match setting {
            VfSetting::Mac(mac) if mac != [0; 6] => {
                Ok(self.read(node)?.is_some_and(|vf| vf.mac == mac))
            }
            _ => Ok(true),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VF {} of {}", self.vf, self.link.name)
    }
}

fn is_unsupported(error: &ferrule_link::Error) -> bool {
    matches!(
        error.errno(),
        Some(
            Errno::OPNOTSUPP
                | Errno::PROTONOSUPPORT
                | Errno::INVAL
                | Errno::RANGE
                | Errno::ADDRNOTAVAIL
        )
    )
}

/// A locally administered unicast address.
pub(crate) fn random_mac() -> Mac {
    let mut mac = [0x02; 6];
    fastrand::fill(&mut mac[1..]);
    Mac(mac)
}
