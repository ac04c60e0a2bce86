//! Network configs, in only those keys and spellings that Go's plugin also reads.

use std::net::{Ipv4Addr, Ipv6Addr};

use ferrule_cni::Mac;
use ferrule_link::{VfSetting, VfVlan, VlanProtocol};
use ferrule_pci::PciAddress;
use serde_json::{Value, json};

use crate::rig::{LEASE_DIR, Peer};

/// The name of every test network.
pub(crate) const NETWORK: &str = "hwtests";

/// What a pod asks for.
#[derive(Debug, Clone, Default)]
#[must_use]
pub(crate) struct Config {
    pub settings: Vec<VfSetting>,
    /// How many addresses of each family its range has; 0 for a layer 2 network.
    addresses: u16,
}

impl Config {
    /// The size of the range that each check has to itself, so that the peer's neighbour cache
    /// never holds another check's answer.
    const BLOCK: u16 = 1024;

    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with(mut self, setting: VfSetting) -> Self {
        self.settings.push(setting);
        self
    }

    pub(crate) fn vlan(self, id: u16) -> Self {
        self.with(VfSetting::Vlan(VfVlan { id: id.into(), ..VfVlan::default() }))
    }

    pub(crate) fn mac(self, mac: Mac) -> Self {
        self.with(VfSetting::Mac(mac.0))
    }

    pub(crate) fn trust(self, on: bool) -> Self {
        self.with(VfSetting::Trust(on))
    }

    /// Adds host-local with an IPv4 and an IPv6 range on the peer's subnets.
    pub(crate) fn addressed(self) -> Self {
        Self { addresses: Self::BLOCK - 2, ..self }
    }

    /// The same with one address in each range.
    pub(crate) fn single_address(self) -> Self {
        Self { addresses: 1, ..self }
    }

    pub(crate) fn is_addressed(&self) -> bool {
        self.addresses > 0
    }

    pub(crate) fn json(&self, device: PciAddress, block: u16) -> Value {
        let mut config =
            json!({"cniVersion": "1.0.0", "name": NETWORK, "type": "sriov", "deviceID": device});
        for (key, value) in self.settings.iter().flat_map(|&setting| keys(setting)) {
            config[key] = value;
        }
        if self.is_addressed() {
            let first = block % 63 * Self::BLOCK + 2;
            let ends = [first, first + self.addresses - 1];
            let v4 = ends.map(|n| json!(Ipv4Addr::from_bits(0xc612_0000 | u32::from(n))));
            let v6 = ends.map(|n| json!(Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, n)));
            let ranges = Peer::ADDRESSES.iter().zip([v4, v6]).map(|(peer, [start, end])| {
                json!([{"subnet": peer.trunc(), "rangeStart": start, "rangeEnd": end}])
            });
            let ranges: Vec<_> = ranges.collect();
            config["ipam"] = json!({"type": "host-local", "dataDir": LEASE_DIR, "ranges": ranges});
        }
        config
    }
}

/// A setting as a config spells it, such as `vlan 100, vlanQoS 5`.
pub(crate) fn describe(setting: VfSetting) -> String {
    let pairs = keys(setting).into_iter().map(|(key, value)| format!("{key} {value}"));
    pairs.collect::<Vec<_>>().join(", ").replace('"', "")
}

fn keys(setting: VfSetting) -> Vec<(&'static str, Value)> {
    let switch = |on| json!(if on { "on" } else { "off" });
    match setting {
        VfSetting::Mac(mac) => vec![("mac", json!(Mac(mac)))],
        VfSetting::Vlan(VfVlan { id, qos, protocol }) => {
            let mut keys = vec![("vlan", json!(id))];
            keys.extend((qos != 0).then(|| ("vlanQoS", json!(qos))));
            keys.extend(
                (protocol == VlanProtocol::Dot1Ad).then(|| ("vlanProto", json!("802.1ad"))),
            );
            keys
        }
        VfSetting::Rate { min: 0, max } => vec![("max_tx_rate", json!(max))],
        VfSetting::Rate { min, max } => {
            vec![("min_tx_rate", json!(min)), ("max_tx_rate", json!(max))]
        }
        VfSetting::SpoofCheck(on) => vec![("spoofchk", switch(on))],
        VfSetting::Trust(on) => vec![("trust", switch(on))],
        VfSetting::LinkState(state) => vec![("link_state", json!(state.to_string()))],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_has_upstreams_spelling() {
        let tag = VfSetting::Vlan(VfVlan { id: 7, qos: 3, protocol: VlanProtocol::Dot1Ad });
        assert_eq!(describe(tag), "vlan 7, vlanQoS 3, vlanProto 802.1ad");
        let config = Config::new().vlan(5).trust(true).addressed();
        let expected = json!({
            "cniVersion": "1.0.0", "name": "hwtests", "type": "sriov", "deviceID": "0000:01:10.0",
            "vlan": 5, "trust": "on",
            "ipam": {"type": "host-local", "dataDir": LEASE_DIR, "ranges": [
                [{"subnet": "198.18.0.0/16", "rangeStart": "198.18.4.2", "rangeEnd": "198.18.7.255"}],
                [{"subnet": "2001:2::/64", "rangeStart": "2001:2::402", "rangeEnd": "2001:2::7ff"}],
            ]},
        });
        assert_eq!(config.json("01:10.0".parse().unwrap(), 1), expected);
    }
}
