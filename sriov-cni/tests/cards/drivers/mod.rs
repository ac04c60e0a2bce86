//! What each PF's and VF's driver does. Each behaviour names the kernel function that it follows.

mod bnxt;
mod iavf;
mod igb;
mod ixgbe;
mod mellanox;

use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::time::Duration;

use ferrule_link::{Errno, Vf, VfSetting, VlanProtocol};

pub(crate) use self::bnxt::Bnxt;
pub(crate) use self::iavf::Iavf;
pub(crate) use self::igb::Igb;
pub(crate) use self::ixgbe::Ixgbe;
pub(crate) use self::mellanox::{Mlx4, Mlx5};
use crate::card::{Card, Mac, NONE, ms};

pub(crate) type Answer = Result<(), Errno>;

pub(crate) trait Driver: Debug + Send + Sync + RefUnwindSafe {
    /// The PF's driver, and the VF's.
    fn names(&self) -> [&'static str; 2];

    /// The PF's netdevs, each with a file of its own in sysfs and that file's text. The VF's port is `pf0`.
    fn ports(&self) -> &'static [[&'static str; 3]] {
        &[["pf0", "dev_port", "0"]]
    }

    /// Changes a new VF's defaults.
    fn start(&self, _: &mut Card) {}

    /// `ndo_set_vf_*`.
    fn set(&self, card: &mut Card, setting: VfSetting) -> Answer;

    /// `ndo_get_vf_config`. `rtnl_fill_vfinfo` leaves out a VF for which it fails.
    fn get(&self, card: &mut Card) -> Option<Vf> {
        Some(card.vf.clone())
    }

    /// The PF's answer when the VF, under any driver, asks for an address.
    fn grant(&self, card: &mut Card, mac: Mac) -> bool;

    /// A reset of the PCI function, as when a process closes it. It lasts for `time`.
    fn reset_function(&self, _: &mut Card, _time: Duration) {}

    /// The VF's `ndo_set_mac_address`. `dev_set_mac_address` skips it for the present address.
    fn set_mac(&self, card: &mut Card, mac: Mac) -> Answer;

    /// The VF's `ndo_change_mtu`.
    fn set_mtu(&self, card: &mut Card, mtu: u32) -> Answer {
        card.dev.mtu = mtu;
        Ok(())
    }

    /// The VF's `ndo_open`.
    fn open(&self, _: &mut Card) -> Answer {
        Ok(())
    }

    /// The VF's `ndo_stop`.
    fn close(&self, _: &mut Card) {}

    /// What the drivers do in the background, by `card.now`.
    fn tick(&self, _: &mut Card) {}

    /// How long after `up` the VF has carrier, and how long until its flags say that it runs.
    fn carrier_delays(&self) -> [Duration; 2] {
        [ms(100); 2]
    }

    /// Whether frames pass both ways, if the VF is up and has carrier.
    fn passes_frames(&self, card: &Card) -> bool {
        card.filter == card.dev.mac && !card.cut_off
    }
}

/// Puts the setting in force, and nothing else.
fn store(card: &mut Card, setting: VfSetting) -> Answer {
    let vf = &mut card.vf;
    match setting {
        VfSetting::Mac(mac) => (vf.mac, card.pinned) = (mac, mac != NONE),
        VfSetting::Vlan(vlan) => vf.vlan = vlan,
        VfSetting::Rate { min, max } => (vf.min_tx_rate, vf.max_tx_rate) = (min, max),
        VfSetting::SpoofCheck(on) => vf.spoofchk = Some(on),
        VfSetting::Trust(on) => vf.trust = Some(on),
        VfSetting::LinkState(state) => vf.link_state = state,
    }
    Ok(())
}

/// A refusal that asking again will not change.
fn refuse(card: &mut Card, errno: Errno) -> Answer {
    card.refused_for_good = true;
    Err(errno)
}

fn is_qinq(setting: VfSetting) -> bool {
    matches!(setting, VfSetting::Vlan(vlan) if vlan.protocol == VlanProtocol::Dot1Ad)
}

/// Takes an address that the VF chose into the table and the filter.
fn mirror(card: &mut Card, mac: Mac) -> bool {
    (card.vf.mac, card.filter) = (mac, mac);
    true
}
