//! Mellanox's ConnectX-3, with mlx4, and its later cards, with mlx5. Neither mirrors a VF's own address.

use std::time::Duration;

use ferrule_link::{Errno, Vf, VfLinkState, VfSetting, VfVlan};

use super::{Answer, Driver, is_qinq, refuse, store};
use crate::card::{Card, Mac, NONE, ms};

/// A VF on the second port of a card whose firmware has no 802.1ad.
#[derive(Debug)]
pub(crate) struct Mlx4;

#[derive(Debug, PartialEq)]
pub(crate) enum Mlx5 {
    Legacy,
    Switchdev,
}

/// `esw_acl_ingress_lgcy_setup`. mlx4's firmware is taken to do the same.
fn passes_spoof_check(card: &Card) -> bool {
    card.vf.spoofchk != Some(true) || card.vf.mac == card.dev.mac
}

impl Driver for Mlx4 {
    fn names(&self) -> [&'static str; 2] {
        ["mlx4_core"; 2]
    }

    /// `mlx4_en_get_phys_port_id`
    fn ports(&self) -> &'static [[&'static str; 3]] {
        &[["other", "phys_port_id", "01"], ["pf0", "phys_port_id", "02"]]
    }

    fn start(&self, card: &mut Card) {
        (card.vf.spoofchk, card.vf.trust) = (Some(false), None);
    }

    fn set(&self, card: &mut Card, setting: VfSetting) -> Answer {
        let is_limited = card.vf.max_tx_rate != 0 && card.vf.vlan.id != 0;
        match setting {
            // mlx4_set_vf_mac, and mlx4_set_vf_spoofchk
            VfSetting::Mac(NONE) if card.vf.spoofchk == Some(true) => Err(Errno::PERM),
            VfSetting::SpoofCheck(true) if card.vf.mac == NONE => Err(Errno::PERM),
            // mlx4_set_vf_vlan, and mlx4_valid_vf_state_change
            _ if is_qinq(setting) => refuse(card, Errno::PROTONOSUPPORT),
            VfSetting::Vlan(VfVlan { id: 0, .. }) if is_limited => Err(Errno::PERM),
            // mlx4_set_vf_rate keeps a rate without a VLAN, and does not enforce it.
            VfSetting::Rate { min: 1.., .. } => refuse(card, Errno::PROTONOSUPPORT),
            VfSetting::Rate { max: 1.., .. } if card.vf.vlan.id == 0 => {
                refuse(card, Errno::INVAL).or_else(|_| store(card, setting))
            }
            VfSetting::Trust(_) => refuse(card, Errno::OPNOTSUPP),
            _ => store(card, setting),
        }
    }

    /// `mlx4_get_vf_config`
    fn get(&self, card: &mut Card) -> Option<Vf> {
        let vf = card.vf.clone();
        let untagged = VfVlan { id: 4095, ..vf.vlan };
        Some(if vf.vlan.id == 0 { Vf { vlan: untagged, max_tx_rate: 0, ..vf } } else { vf })
    }

    fn grant(&self, _: &mut Card, _: Mac) -> bool {
        true
    }

    /// `mlx4_en_set_mac`
    fn set_mac(&self, card: &mut Card, mac: Mac) -> Answer {
        card.dev.mac = mac;
        Ok(())
    }

    fn passes_frames(&self, card: &Card) -> bool {
        passes_spoof_check(card)
    }
}

impl Driver for Mlx5 {
    fn names(&self) -> [&'static str; 2] {
        ["mlx5_core"; 2]
    }

    fn ports(&self) -> &'static [[&'static str; 3]] {
        let all = &[["eth0", "phys_port_name", "pf0vf0"], ["pf0", "phys_port_name", "p0"]];
        if *self == Self::Switchdev { all } else { &all[1..] }
    }

    fn start(&self, card: &mut Card) {
        card.vf.spoofchk = Some(false);
    }

    fn set(&self, card: &mut Card, setting: VfSetting) -> Answer {
        match (self, setting) {
            // mlx5e_set_vf_vlan
            _ if is_qinq(setting) => refuse(card, Errno::PROTONOSUPPORT),
            (Self::Legacy, _) | (_, VfSetting::Mac(_) | VfSetting::Rate { .. }) => {
                store(card, setting)
            }
            // mlx5_eswitch_set_vport_vlan, _spoofchk, _trust and _state
            (_, VfSetting::Vlan(VfVlan { id: 0, .. })) => Ok(()),
            _ => refuse(card, Errno::OPNOTSUPP),
        }
    }

    /// `mlx5e_get_vf_config` fails while the PF is detached. `esw_offloads_enable` notes each VF as disabled.
    fn get(&self, card: &mut Card) -> Option<Vf> {
        let link_state =
            if *self == Self::Switchdev { VfLinkState::Disable } else { card.vf.link_state };
        (!card.is_unlisted()).then(|| Vf { link_state, ..card.vf.clone() })
    }

    fn grant(&self, _: &mut Card, _: Mac) -> bool {
        true
    }

    fn reset_function(&self, card: &mut Card, time: Duration) {
        card.unlisted_until = card.now + time;
    }

    /// `mlx5e_set_mac`
    fn set_mac(&self, card: &mut Card, mac: Mac) -> Answer {
        card.dev.mac = mac;
        Ok(())
    }

    /// `mlx5e_open_locked`, and an older kernel's `linkwatch_urgent_event`. A representor comes up later.
    fn carrier_delays(&self) -> [Duration; 2] {
        if *self == Self::Switchdev { [ms(300); 2] } else { [Duration::ZERO, ms(1000)] }
    }

    fn passes_frames(&self, card: &Card) -> bool {
        passes_spoof_check(card)
    }
}
