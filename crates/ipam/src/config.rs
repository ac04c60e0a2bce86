//! The keys of a network's config that address management reads.

use std::net::IpAddr;
use std::path::PathBuf;

use ferrule_cni::{Args, Error, Route};
use ferrule_json::empty_as_none;
use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;

use crate::error::invalid;
use crate::range::{Range, RangeSet};

/// The `ipam.type` whose ranges are the same on every node.
pub const HOST_LOCAL: &str = "host-local";
/// The `ipam.type` that gives each node its own.
pub const NODE_RANGES: &str = "node-ranges";

/// Whether this crate serves the `ipam.type`.
pub fn serves(kind: &str) -> bool {
    matches!(kind, HOST_LOCAL | NODE_RANGES)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Network {
    pub ipam: Ipam,
    pub runtime_config: Wishes,
    pub args: Namespaces,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Ipam {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(deserialize_with = "empty_as_none")]
    subnet: Option<IpNet>,
    #[serde(deserialize_with = "empty_as_none")]
    range_start: Option<IpAddr>,
    #[serde(deserialize_with = "empty_as_none")]
    range_end: Option<IpAddr>,
    #[serde(deserialize_with = "empty_as_none")]
    gateway: Option<IpAddr>,
    ranges: Vec<Vec<RangeKeys>>,
    pub routes: Vec<Route>,
    #[serde(deserialize_with = "empty_as_none")]
    pub resolv_conf: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    pub data_dir: Option<PathBuf>,
    pub nodes: Option<Value>,
    pub slices: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RangeKeys {
    subnet: IpNet,
    #[serde(default, deserialize_with = "empty_as_none")]
    range_start: Option<IpAddr>,
    #[serde(default, deserialize_with = "empty_as_none")]
    range_end: Option<IpAddr>,
    #[serde(default, deserialize_with = "empty_as_none")]
    gateway: Option<IpAddr>,
}

/// One node's entry in the `nodes` map.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeKeys {
    subnet: Option<IpNet>,
    range_start: Option<IpAddr>,
    range_end: Option<IpAddr>,
    gateway: Option<IpAddr>,
    ranges: Vec<Vec<RangeKeys>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Wishes {
    ips: Vec<String>,
    pub ip_ranges: Vec<Vec<RangeKeys>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Namespaces {
    cni: Wishes,
}

impl Network {
    /// The addresses that were asked for, from all three places and each once.
    pub(crate) fn requested(&self, args: &Args) -> Result<Vec<IpAddr>, Error> {
        let listed = self.args.cni.ips.iter().chain(&self.runtime_config.ips).map(String::as_str);
        let parse = |text: &str| {
            let ip =
                text.trim().parse().or_else(|_| text.trim().parse().map(|net: IpNet| net.addr()));
            ip.map(|ip| ip.to_canonical())
                .map_err(|_| invalid(format_args!("the requested IP {text:.80?} is no address")))
        };
        let texts = args.get("IP").into_iter().flat_map(|list| list.split(',')).chain(listed);
        let mut ips = texts.map(parse).collect::<Result<Vec<_>, _>>()?;
        ips.sort_unstable();
        ips.dedup();
        Ok(ips)
    }
}

impl Ipam {
    /// The range written directly in `ipam`, then those of `ranges`.
    pub(crate) fn sets(&self) -> Result<Vec<RangeSet>, Error> {
        let direct = self
            .subnet
            .map(|subnet| Range::new(subnet, self.range_start, self.range_end, self.gateway));
        with_direct(direct, &self.ranges)
    }

    /// A node's sets. A range written directly in its entry takes what it lacks from `ipam`.
    pub(crate) fn sets_of(&self, node: &NodeKeys) -> Result<Vec<RangeSet>, Error> {
        let direct = match (node.subnet, node.range_start.or(node.range_end), self.subnet) {
            (None, None, _) => None,
            (None, Some(_), None) => {
                return Err(invalid("\"subnet\" is required, here or in \"ipam\""));
            }
            (Some(subnet), ..) | (None, Some(_), Some(subnet)) => {
                let shared = self.gateway.filter(|_| Some(subnet) == self.subnet);
                Some(Range::new(subnet, node.range_start, node.range_end, node.gateway.or(shared)))
            }
        };
        with_direct(direct, &node.ranges)
    }

    /// Whether it has keys that a map of nodes would leave without effect.
    pub(crate) fn has_own_ranges(&self) -> bool {
        self.range_start.or(self.range_end).is_some()
            || !self.ranges.is_empty()
            || self.slices.is_some()
    }
}

fn with_direct(
    direct: Option<Result<Range, Error>>,
    ranges: &[Vec<RangeKeys>],
) -> Result<Vec<RangeSet>, Error> {
    let direct = direct.map(|range| RangeSet::new(vec![range?])).transpose()?;
    Ok(direct.into_iter().chain(sets("ranges", ranges)?).collect())
}

pub(crate) fn sets(key: &str, sets: &[Vec<RangeKeys>]) -> Result<Vec<RangeSet>, Error> {
    let range =
        |keys: &RangeKeys| Range::new(keys.subnet, keys.range_start, keys.range_end, keys.gateway);
    let set = |(index, keys): (usize, &Vec<RangeKeys>)| {
        let set = keys.iter().map(range).collect::<Result<_, _>>().and_then(RangeSet::new);
        set.map_err(|error| error.context(format_args!("{key}[{index}]")))
    };
    sets.iter().enumerate().map(set).collect()
}
