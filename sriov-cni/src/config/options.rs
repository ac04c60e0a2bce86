//! What a config asks of its device.

use std::fmt;

use ferrule_cni::Mac;
use ferrule_link::{VfLinkState, VfSetting, VfVlan, VlanProtocol};

/// What the device is to be given. `None` leaves a thing as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Options {
    pub vlan: Option<VfVlan>,
    pub mac: Option<Mac>,
    pub min_tx_rate: Option<u32>,
    pub max_tx_rate: Option<u32>,
    pub spoofchk: Option<bool>,
    pub trust: Option<bool>,
    pub link_state: Option<VfLinkState>,
    pub mtu: Option<u32>,
}

impl Options {
    /// What is to be asked of the PF, in the Go plugin's order, which drivers are known to take.
    pub(crate) fn settings(&self) -> Vec<VfSetting> {
        let rate = VfSetting::Rate {
            min: self.min_tx_rate.unwrap_or(0),
            max: self.max_tx_rate.unwrap_or(0),
        };
        let settings = [
            self.vlan.map(VfSetting::Vlan),
            self.mac.map(|mac| VfSetting::Mac(mac.0)),
            self.min_tx_rate.or(self.max_tx_rate).map(|_| rate),
            self.spoofchk.map(VfSetting::SpoofCheck),
            self.trust.map(VfSetting::Trust),
            self.link_state.map(VfSetting::LinkState),
        ];
        settings.into_iter().flatten().collect()
    }
}

/// A setting, in the words of the config.
pub(crate) struct Described(pub VfSetting);

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
            VfSetting::SpoofCheck(on) => write!(f, "spoofchk {}", on_or_off(on)),
            VfSetting::Trust(on) => write!(f, "trust {}", on_or_off(on)),
            VfSetting::LinkState(state) => write!(f, "link_state {state}"),
        }
    }
}

pub(crate) fn on_or_off(is_on: bool) -> &'static str {
    if is_on { "on" } else { "off" }
}
