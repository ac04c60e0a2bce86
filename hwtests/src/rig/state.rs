//! All that a plugin or a workload can change about a card, read from the kernel.

use anyhow::Result;
use ferrule_cni::Mac;
use ferrule_link::{Link, Vf, VfLinkState};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::card::Card;

/// A PF and its VFs at one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(super) pf: Netdev,
    pub(super) vfs: Vec<VfState>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct VfState {
    pub driver: Option<String>,
    pub admin_mac: Mac,
    pub vlan: u32,
    pub qos: u32,
    pub vlan_protocol: u16,
    pub min_tx_rate: u32,
    pub max_tx_rate: u32,
    pub spoofchk: Option<bool>,
    pub trust: Option<bool>,
    pub link_state: u32,
    /// None while it is not on the host.
    pub netdev: Option<Netdev>,
    /// Only in switchdev mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub representor_up: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Netdev {
    pub name: String,
    pub altnames: Vec<String>,
    pub alias: String,
    pub mac: Mac,
    pub mtu: u32,
    pub up: bool,
    pub promiscuous: bool,
    pub all_multicast: bool,
}

impl From<&Link> for Netdev {
    fn from(link: &Link) -> Self {
        let Link { name, mut altnames, alias, mac, mtu, up, promiscuous, all_multicast, .. } =
            link.clone();
        altnames.sort();
        let mac = Mac(mac.unwrap_or_default());
        Self { name, altnames, alias, mac, mtu, up, promiscuous, all_multicast }
    }
}

impl VfState {
    fn new(
        driver: Option<String>,
        vf: &Vf,
        link: Option<&Link>,
        representor: Option<&Link>,
    ) -> Self {
        Self {
            driver,
            admin_mac: Mac(vf.mac),
            vlan: vf.vlan.id,
            qos: vf.vlan.qos,
            // With no tag, drivers report whichever protocol they last had.
            vlan_protocol: if vf.vlan.id == 0 { 0 } else { vf.vlan.protocol.ether_type() },
            min_tx_rate: vf.min_tx_rate,
            max_tx_rate: vf.max_tx_rate,
            spoofchk: vf.spoofchk,
            trust: vf.trust,
            link_state: vf.link_state as u32,
            netdev: link.map(Netdev::from),
            representor_up: representor.map(|link| link.up),
        }
    }

    /// Where no administrative MAC is set, Intel's PF drivers show the one that the VF last used.
    pub(super) fn is_mirrored_in(&self, now: &Self) -> bool {
        self.admin_mac.is_zero() && self.netdev.as_ref().is_some_and(|own| own.mac == now.admin_mac)
    }
}

impl Snapshot {
    pub(crate) fn take(card: &Card) -> Result<Self> {
        let (table, representors) = (card.host.vfs(card.index)?, card.representors()?);
        let mut vfs = Vec::new();
        for (index, (function, link)) in (0..).zip(card.vf_links()?) {
            let settings = table.iter().find(|vf| vf.index == index).cloned().unwrap_or_default();
            let representor = representors.get(&index);
            vfs.push(VfState::new(function.driver()?, &settings, link.as_ref(), representor));
        }
        Ok(Self { pf: Netdev::from(&card.link()?), vfs })
    }

    /// The same with each VF down, untagged and unlimited, as the checks assume.
    pub(super) fn neutral(mut self) -> Self {
        for vf in &mut self.vfs {
            (vf.vlan, vf.qos, vf.vlan_protocol, vf.min_tx_rate, vf.max_tx_rate) = (0, 0, 0, 0, 0);
            // In switchdev mode the representor governs the link, and mlx5 refuses this setting.
            if vf.representor_up.is_none() {
                vf.link_state = VfLinkState::Auto as u32;
            }
            if let Some(netdev) = &mut vf.netdev {
                (netdev.up, netdev.promiscuous, netdev.all_multicast) = (false, false, false);
            }
        }
        self
    }

    pub(crate) fn vf_count(&self) -> u32 {
        self.vfs.len().try_into().unwrap_or(u32::MAX)
    }

    /// A phrase for each way in which `now` differs.
    pub(crate) fn changes(&self, now: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        describe("PF", &json(&self.pf), &json(&now.pf), &mut changes);
        describe("VF count", &self.vfs.len().into(), &now.vfs.len().into(), &mut changes);
        let pairs = self.vfs.iter().zip(&now.vfs).enumerate();
        for (index, (was, is)) in pairs.filter(|(_, (was, is))| was != is) {
            let admin_mac = if was.is_mirrored_in(is) { was.admin_mac } else { is.admin_mac };
            let is = VfState { admin_mac, ..is.clone() };
            describe(&format!("VF {index}"), &json(was), &json(&is), &mut changes);
        }
        changes
    }
}

fn json(state: &impl Serialize) -> Value {
    serde_json::json!(state)
}

fn describe(path: &str, was: &Value, is: &Value, changes: &mut Vec<String>) {
    match (was, is) {
        _ if was == is => {}
        (Value::Object(fields), Value::Object(_)) => {
            for (key, field) in fields {
                describe(&format!("{path} {key}"), field, &is[key], changes);
            }
        }
        (Value::Object(_), _) => changes.push(format!("{path} is not on the host")),
        _ => changes.push(format!("{path} is {is}, was {was}").replace('"', "")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_state_of_a_vf_with_a_representor_is_left_alone() {
        let (auto, disable) = (VfLinkState::Auto as u32, VfLinkState::Disable as u32);
        let vf =
            |representor_up| VfState { link_state: disable, representor_up, ..VfState::default() };
        let found = Snapshot { pf: Netdev::default(), vfs: vec![vf(None), vf(Some(false))] };
        let states: Vec<_> = found.neutral().vfs.iter().map(|vf| vf.link_state).collect();
        assert_eq!(states, [auto, disable]);
    }

    #[test]
    fn each_leftover_is_named_but_a_mirrored_mac_is_none() {
        let (own, other) = (Mac([2, 0, 0, 0, 0, 1]), Mac([2, 0, 0, 0, 0, 2]));
        let netdev = Netdev { name: "v0".into(), mac: own, ..Netdev::default() };
        let vf = VfState { netdev: Some(netdev), ..VfState::default() };
        let before = Snapshot { pf: Netdev::default(), vfs: vec![vf; 4] };
        let mut now = before.clone();
        now.vfs[0].admin_mac = own;
        assert_eq!(before.changes(&now), [""; 0]);

        (now.vfs[1].admin_mac, now.vfs[1].vlan, now.vfs[2].netdev) = (other, 100, None);
        now.vfs[0].netdev.as_mut().unwrap().name = "net1".into();
        now.vfs.pop();
        let expected = [
            "VF count is 3, was 4",
            "VF 0 netdev name is net1, was v0",
            "VF 1 admin_mac is 02:00:00:00:00:02, was 00:00:00:00:00:00",
            "VF 1 vlan is 100, was 0",
            "VF 2 netdev is not on the host",
        ];
        assert_eq!(before.changes(&now), expected);
    }
}
