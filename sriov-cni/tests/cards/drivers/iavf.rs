//! Intel's 700 and 800 series: i40e and ice, both with iavf.

use std::time::Duration;

use ferrule_link::{Errno, Vf, VfLinkState, VfSetting};

use super::{Answer, Driver, is_qinq, mirror, refuse, store};
use crate::card::{Card, Mac, NONE, ms};

/// How long `iavf_reset_task` takes. The source gives no figure, so this is a slow guess.
const RESTART: Duration = ms(700);

#[derive(Debug, PartialEq)]
pub(crate) enum Iavf {
    I40e,
    Ice,
}

impl Iavf {
    /// `i40e_validate_vf` and `i40e_check_vf_init_timeout`, or `ice_check_vf_ready_for_cfg`.
    fn check_ready(&self, card: &mut Card) -> Answer {
        if *self == Self::Ice && card.is_unlisted() {
            card.now = card.unlisted_until.min(card.now + ms(800));
        }
        if card.is_unlisted() { Err(Errno::INVAL) } else { Ok(()) }
    }

    fn restart(card: &mut Card) {
        card.restarts_at = card.is_bound.then(|| card.now.max(card.unlisted_until) + RESTART);
    }
}

impl Driver for Iavf {
    fn names(&self) -> [&'static str; 2] {
        [if *self == Self::Ice { "ice" } else { "i40e" }, "iavf"]
    }

    fn set(&self, card: &mut Card, setting: VfSetting) -> Answer {
        self.check_ready(card)?;
        if let Some(left) = card.busy_answers.checked_sub(1) {
            (card.busy_answers, card.now) = (left, card.now + ms(300));
            return Err(if *self == Self::Ice { Errno::BUSY } else { Errno::AGAIN });
        }
        match (self, setting) {
            // __ice_set_vf_mac pins nothing if the entry has that address already.
            (Self::Ice, VfSetting::Mac(mac)) if mac == card.vf.mac => return Ok(()),
            // i40e_ndo_set_vf_port_vlan
            (Self::I40e, _) if is_qinq(setting) => return refuse(card, Errno::PROTONOSUPPORT),
            // i40e_ndo_set_vf_bw
            (Self::I40e, VfSetting::Rate { min: 1.., .. }) => return refuse(card, Errno::INVAL),
            // ice_min_tx_rate_oversubscribed, while another VF has a minimum
            (Self::Ice, VfSetting::Rate { .. }) if !card.has_link => return Err(Errno::INVAL),
            // i40e_vc_reset_vf, or ice_reset_vf
            (_, VfSetting::Mac(_)) => Self::restart(card),
            (_, VfSetting::Vlan(_) | VfSetting::Trust(_)) if !card.vf.has(setting) => {
                Self::restart(card)
            }
            // i40e_ndo_set_vf_link_state
            (Self::I40e, VfSetting::LinkState(VfLinkState::Auto | VfLinkState::Enable)) => {
                Self::restart(card)
            }
            _ => {}
        }
        store(card, setting)
    }

    /// `i40e_ndo_get_vf_config`, or `ice_get_vf_cfg`
    fn get(&self, card: &mut Card) -> Option<Vf> {
        self.check_ready(card).ok().map(|()| card.vf.clone())
    }

    /// `i40e_check_vf_permission` and `i40e_update_vf_mac_addr`, or `ice_vc_add_mac_addr`
    fn grant(&self, card: &mut Card, mac: Mac) -> bool {
        (card.may_choose() || card.vf.mac == mac) && mirror(card, mac)
    }

    fn reset_function(&self, card: &mut Card, time: Duration) {
        card.unlisted_until = card.now + time;
        Self::restart(card);
    }

    /// `iavf_set_mac` waits for the PF's answer, which does not come during a restart.
    fn set_mac(&self, card: &mut Card, mac: Mac) -> Answer {
        if let Some(end) = card.restarts_at {
            card.log.push("held RTNL".into());
            card.now = end.clamp(card.now, card.now + ms(2500));
            self.tick(card);
        }
        if card.restarts_at.is_some() {
            return Err(Errno::AGAIN);
        }
        if !self.grant(card, mac) {
            return Err(Errno::ACCESS);
        }
        card.dev.mac = mac;
        Ok(())
    }

    /// `iavf_open`
    fn open(&self, card: &mut Card) -> Answer {
        if card.restarts_at.is_some() {
            return Err(Errno::BUSY);
        }
        self.grant(card, card.dev.mac);
        Ok(())
    }

    /// `iavf_down` deletes its filters. `i40e_vc_del_mac_addr_msg` then empties an entry that is not pinned.
    fn close(&self, card: &mut Card) {
        if *self == Self::I40e && !card.pinned {
            card.vf.mac = NONE;
        }
    }

    /// `iavf_virtchnl_completion`, for the VF's resources and then for its filter.
    fn tick(&self, card: &mut Card) {
        let now = card.now;
        if card.restarts_at.take_if(|end| *end <= now).is_some() {
            if card.vf.mac != NONE {
                (card.dev.mac, card.dev.permanent) = (card.vf.mac, card.vf.mac);
            }
            self.grant(card, card.dev.mac);
        }
    }
}
