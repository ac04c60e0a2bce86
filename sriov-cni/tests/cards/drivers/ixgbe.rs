//! Intel's 82599: ixgbe and ixgbevf.

use std::time::Duration;

use ferrule_link::{Errno, VfLinkState, VfSetting};

use super::{Answer, Driver, is_qinq, mirror, refuse, store};
use crate::card::{Card, Mac, NONE, ms};

#[derive(Debug)]
pub(crate) struct Ixgbe;

impl Ixgbe {
    /// `ixgbevf_reset`. `ixgbe_vf_reset_msg` tells the VF only an address that is pinned.
    fn reset(card: &mut Card) {
        if card.is_pf_down {
            card.cut_off = true;
            return;
        }
        (card.filter, card.cut_off) = (card.vf.mac, false);
        if card.pinned {
            card.dev.told = card.vf.mac;
        }
        (card.dev.mac, card.dev.permanent) = (card.dev.told, card.dev.told);
    }
}

impl Driver for Ixgbe {
    fn names(&self) -> [&'static str; 2] {
        ["ixgbe", "ixgbevf"]
    }

    fn set(&self, card: &mut Card, setting: VfSetting) -> Answer {
        match setting {
            // ixgbe_ndo_set_vf_mac, and ixgbe_del_mac_filter
            VfSetting::Mac(NONE) if card.vf.mac == NONE => return Ok(()),
            VfSetting::Mac(NONE) if card.filter != card.vf.mac => return Err(Errno::NOMEM),
            VfSetting::Mac(mac) => card.filter = mac,
            // ixgbe_ndo_set_vf_vlan
            _ if is_qinq(setting) => return refuse(card, Errno::PROTONOSUPPORT),
            // ixgbe_ndo_set_vf_bw
            VfSetting::Rate { .. } if !card.has_link => return Err(Errno::INVAL),
            VfSetting::Rate { min: 1.., .. } | VfSetting::Rate { max: 1..=10 | 10_001.., .. } => {
                return refuse(card, Errno::INVAL);
            }
            // ixgbe_ndo_set_vf_trust
            VfSetting::Trust(on) => card.cut_off |= card.vf.trust != Some(on),
            // ixgbe_ndo_set_vf_link_state only logs this one.
            VfSetting::LinkState(VfLinkState::Enable) => {
                return refuse(card, Errno::INVAL).or(Ok(()));
            }
            // ixgbe_set_vf_link_state
            VfSetting::LinkState(_) => card.cut_off = true,
            _ => {}
        }
        store(card, setting)
    }

    /// `ixgbe_rcv_msg_from_vf`, and `ixgbe_set_vf_mac_addr`
    fn grant(&self, card: &mut Card, mac: Mac) -> bool {
        !card.cut_off && (card.may_choose() || card.vf.mac == mac) && mirror(card, mac)
    }

    /// `ixgbe_vf_reset_event`
    fn reset_function(&self, card: &mut Card, _: Duration) {
        card.filter = NONE;
    }

    /// `ixgbevf_set_mac`
    fn set_mac(&self, card: &mut Card, mac: Mac) -> Answer {
        if !self.grant(card, mac) {
            return Err(Errno::PERM);
        }
        (card.dev.mac, card.dev.told) = (mac, mac);
        Ok(())
    }

    /// `ixgbevf_change_mtu`, and `ixgbe_set_vf_lpe`
    fn set_mtu(&self, card: &mut Card, mtu: u32) -> Answer {
        if card.cut_off {
            return Err(Errno::INVAL);
        }
        if mtu > 1500 && card.pf_mtu <= 1500 {
            return refuse(card, Errno::INVAL);
        }
        card.dev.mtu = mtu;
        if card.is_up() {
            Self::reset(card);
        }
        Ok(())
    }

    /// `ixgbevf_open` does not reset, and fails without its PF. `ixgbevf_up_complete` announces the address.
    fn open(&self, card: &mut Card) -> Answer {
        if card.is_pf_down {
            return Err(Errno::IO);
        }
        self.grant(card, card.dev.mac);
        Ok(())
    }

    /// `ixgbevf_down`
    fn close(&self, card: &mut Card) {
        Self::reset(card);
    }

    /// `ixgbevf_watchdog_update_link`
    fn tick(&self, card: &mut Card) {
        if card.is_up() && card.cut_off && card.now > card.dev.opened_at + ms(10_000) {
            Self::reset(card);
        }
    }

    /// `ixgbevf_service_timer`
    fn carrier_delays(&self) -> [Duration; 2] {
        [ms(2000); 2]
    }
}
