//! Intel's 82576: igb and igbvf.

use std::time::Duration;

use ferrule_link::{Errno, VfSetting};

use super::{Answer, Driver, is_qinq, mirror, refuse, store};
use crate::card::{Card, Mac, NONE};

#[derive(Debug)]
pub(crate) struct Igb;

impl Igb {
    /// `igbvf_reset`, which `igb_vf_reset_msg` answers with the entry.
    fn reset(&self, card: &mut Card) {
        self.reset_function(card, Duration::ZERO);
        (card.filter, card.dev.told) = (card.vf.mac, card.vf.mac);
        self.ask(card, card.dev.wanted);
        if card.dev.wanted != NONE {
            (card.dev.mac, card.dev.permanent) = (card.dev.wanted, card.dev.wanted);
        }
    }

    /// `e1000_rar_set_vf`: after a refusal the VF falls back on what it was last told.
    fn ask(&self, card: &mut Card, mac: Mac) {
        card.dev.wanted = if self.grant(card, mac) { mac } else { card.dev.told };
    }
}

impl Driver for Igb {
    fn names(&self) -> [&'static str; 2] {
        ["igb", "igbvf"]
    }

    fn set(&self, card: &mut Card, setting: VfSetting) -> Answer {
        match setting {
            // igb_set_vf_mac
            VfSetting::Mac(mac) => card.filter = mac,
            // igb_ndo_set_vf_vlan
            _ if is_qinq(setting) => return refuse(card, Errno::PROTONOSUPPORT),
            // igb_ndo_set_vf_bw
            VfSetting::Rate { min, max } if min != 0 || max > 1000 => {
                return refuse(card, Errno::INVAL);
            }
            VfSetting::Rate { .. } if !card.has_link => return Err(Errno::INVAL),
            // do_setvfinfo finds no such operation.
            VfSetting::LinkState(_) => return refuse(card, Errno::OPNOTSUPP),
            _ => {}
        }
        store(card, setting)
    }

    /// `igb_set_vf_mac_addr`
    fn grant(&self, card: &mut Card, mac: Mac) -> bool {
        card.may_choose() && mac != NONE && mirror(card, mac)
    }

    /// `igb_vf_reset_event`
    fn reset_function(&self, card: &mut Card, _: Duration) {
        if !card.pinned {
            card.vf.mac = NONE;
        }
    }

    /// `igbvf_set_mac`
    fn set_mac(&self, card: &mut Card, mac: Mac) -> Answer {
        self.ask(card, mac);
        if card.dev.wanted != mac {
            return Err(Errno::ADDRNOTAVAIL);
        }
        card.dev.mac = mac;
        Ok(())
    }

    /// `igbvf_change_mtu`
    fn set_mtu(&self, card: &mut Card, mtu: u32) -> Answer {
        card.dev.mtu = mtu;
        self.reset(card);
        Ok(())
    }

    /// `igbvf_down`
    fn close(&self, card: &mut Card) {
        self.reset(card);
    }
}
