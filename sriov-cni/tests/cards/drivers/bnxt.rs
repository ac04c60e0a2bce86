//! Broadcom's NetXtreme: bnxt_en, for the PF and the VF.

use ferrule_link::{Errno, Vf, VfSetting, VfVlan, VlanProtocol};

use super::{Answer, Driver, refuse, store};
use crate::card::{Card, Mac};

/// The card's `filter` is the last address that the VF chose.
#[derive(Debug, PartialEq)]
pub(crate) enum Bnxt {
    Current,
    OldFirmware,
}

impl Driver for Bnxt {
    fn names(&self) -> [&'static str; 2] {
        ["bnxt_en"; 2]
    }

    fn start(&self, card: &mut Card) {
        card.vf.spoofchk = Some(false);
    }

    fn set(&self, card: &mut Card, setting: VfSetting) -> Answer {
        match setting {
            // bnxt_set_vf_spoofchk
            VfSetting::SpoofCheck(_) if *self == Self::OldFirmware => {
                refuse(card, Errno::from_raw_os_error(524))
            }
            // bnxt_set_vf_vlan compares the tag alone.
            VfSetting::Vlan(vlan) if (vlan.id, vlan.qos) == (card.vf.vlan.id, card.vf.vlan.qos) => {
                Ok(())
            }
            // bnxt_set_vf_bw
            VfSetting::Rate { min, max } if min.max(max) > 25_000 && card.has_link => {
                refuse(card, Errno::INVAL)
            }
            // The firmware has a VF that is up start again.
            VfSetting::Mac(_) if card.is_up() => {
                store(card, setting).and_then(|()| self.open(card))
            }
            _ => store(card, setting),
        }
    }

    /// `bnxt_get_vf_config`
    fn get(&self, card: &mut Card) -> Option<Vf> {
        let mac = if card.pinned { card.vf.mac } else { card.filter };
        let vlan = VfVlan { protocol: VlanProtocol::Dot1Q, ..card.vf.vlan };
        Some(Vf { mac, vlan, ..card.vf.clone() })
    }

    /// `bnxt_vf_configure_mac`
    fn grant(&self, card: &mut Card, mac: Mac) -> bool {
        let is_granted = card.may_choose() || card.vf.mac == mac;
        if is_granted {
            card.filter = mac;
        }
        is_granted
    }

    /// `bnxt_change_mac_addr`
    fn set_mac(&self, card: &mut Card, mac: Mac) -> Answer {
        if !self.grant(card, mac) {
            return Err(Errno::ADDRNOTAVAIL);
        }
        card.dev.mac = mac;
        Ok(())
    }

    /// `bnxt_update_vf_mac` takes the PF's address, or announces the VF's own.
    fn open(&self, card: &mut Card) -> Answer {
        if card.pinned {
            card.dev.mac = card.vf.mac
        } else {
            card.filter = card.dev.mac
        }
        Ok(())
    }

    fn passes_frames(&self, _: &Card) -> bool {
        true
    }
}
