//! The host's ends of the VFs, which a PF has in switchdev mode.

use std::collections::BTreeMap;

use anyhow::Result;
use ferrule_link::Link;

use super::card::Card;
use super::inventory::text;

impl Card {
    /// By VF. Not every driver puts them under the PF in sysfs, so they are found by their switch.
    pub(crate) fn representors(&self) -> Result<BTreeMap<u32, Link>> {
        let read = |name: &str, file| text(&format!("/sys/class/net/{name}/{file}"));
        let switch = read(&self.name, "phys_switch_id");
        if switch.is_empty() {
            return Ok(BTreeMap::new());
        }
        let uplink = read(&self.name, "phys_port_name");
        let links = self.host.links()?.into_iter();
        let members = links.filter(|link| read(&link.name, "phys_switch_id") == switch);
        let numbered =
            |link: Link| Some((vf_of(&uplink, &read(&link.name, "phys_port_name"))?, link));
        Ok(members.filter_map(numbered).collect())
    }
}

/// The port `p1` has the representors `pf1vf0` and so on. A card's ports may share one switch.
fn vf_of(uplink: &str, port: &str) -> Option<u32> {
    let (pf, vf) = port.strip_prefix("pf")?.split_once("vf")?;
    uplink.strip_prefix('p').is_none_or(|own| own == pf).then(|| vf.parse().ok())?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::vf_of;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_representor_belongs_to_one_port(own in 0..4, pf in 0..4, vf: u32) {
            let (uplink, name) = (format!("p{own}"), format!("pf{pf}vf{vf}"));
            prop_assert_eq!(vf_of(&uplink, &name), (own == pf).then_some(vf));
            for other in [format!("c1{name}"), format!("pf{own}sf{vf}"), uplink.clone()] {
                prop_assert_eq!(vf_of(&uplink, &other), None);
            }
        }
    }
}
