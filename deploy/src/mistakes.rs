//! The mistakes that show in a config by itself. Each is found by the reader of the program that takes the config.

use ferrule_cni::{Network, Request};
use ferrule_device_plugin::validate_pools;
use ferrule_ipam::{HOST_LOCAL, Pool};
use ferrule_multus::Config;
use serde_json::Value;

use crate::finding::Finding;

const CORRECT: &str = "correct the config";

/// One plugin's config, as it would be handed over.
pub(crate) struct Plugin(pub Value);

impl Plugin {
    pub(crate) fn all(network: &Network) -> impl Iterator<Item = Self> {
        network.configs().map(Self)
    }

    /// The value at a path of keys, in any case.
    pub(crate) fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().try_fold(&self.0, |value, key| ferrule_json::get(value.as_object()?, key))
    }

    /// The text there, or empty.
    pub(crate) fn text(&self, keys: &[&str]) -> &str {
        self.get(keys).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn kind(&self) -> &str {
        self.text(&["type"])
    }

    pub(crate) fn ipam(&self) -> &str {
        self.text(&["ipam", "type"])
    }

    /// Whether its network ends at the node, so that each node may have the same addresses.
    pub(crate) fn is_node_local(&self) -> bool {
        matches!(self.kind(), "bridge" | "ptp")
    }
}

/// `has_resource` says whether multus will give the network a device.
pub(crate) fn of_network(network: &Network, has_resource: bool) -> impl Iterator<Item = Finding> {
    Plugin::all(network).flat_map(move |plugin| {
        // The runtime may supply the ranges of host-local.
        let has_own_ranges =
            plugin.ipam() == HOST_LOCAL && plugin.get(&["capabilities", "ipRanges"]).is_none();
        let read = match plugin.kind() {
            "sriov" => ferrule_sriov::validate_config(plugin.0, has_resource),
            "macvlan" | "ipvlan" | "vlan" | "host-device" if has_own_ranges => {
                Request::from_config(plugin.0).and_then(|request| Pool::validate(&request))
            }
            _ if plugin.ipam() == ferrule_whereabouts::TYPE => Request::from_config(plugin.0)
                .and_then(|request| ferrule_whereabouts::validate_config(&request)),
            "multus" => return of_multus(&plugin.0),
            kind => Ok(Vec::from_iter(misspelt("type", kind, &["sriov", "multus"]))),
        };
        findings(read)
    })
}

/// The warning for a `value` that is one of `known` but for its case, spaces or punctuation.
pub(crate) fn misspelt(key: &str, value: &str, known: &[&str]) -> Option<String> {
    let letters: String = value.chars().filter(char::is_ascii_alphanumeric).collect();
    let meant = known.iter().find(|it| **it != value && it.eq_ignore_ascii_case(&letters))?;
    Some(format!("unknown {key} {value:?}; did you mean {meant:?}?"))
}

pub(crate) fn of_multus(config: &Value) -> Vec<Finding> {
    let read = Config::read_with_misspelt(config);
    findings(read.map(|(_, keys)| keys.iter().map(ToString::to_string).collect()))
}

/// Also gives the resources that would be served.
pub(crate) fn of_pools(config: &[u8], prefix: &str) -> (Vec<Finding>, Vec<String>) {
    let pools = validate_pools(config, prefix);
    let errors = pools.errors.iter().map(|error| Finding::problem(error, CORRECT));
    (errors.chain(pools.warnings.iter().map(mistake)).collect(), pools.resources)
}

fn findings(read: Result<Vec<String>, ferrule_cni::Error>) -> Vec<Finding> {
    match read {
        Ok(warnings) => warnings.iter().map(mistake).collect(),
        Err(error) => vec![Finding::problem(error, CORRECT)],
    }
}

fn mistake(warning: &String) -> Finding {
    Finding::warning(warning, "correct the config, since it runs but may not do what it says")
}
