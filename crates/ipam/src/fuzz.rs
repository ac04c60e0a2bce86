//! Fuzz targets for the private parsers. Each returns `Some` if its input was accepted.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::config::Network;
use crate::nodes::share;
use crate::range::RangeSet;

/// Enough addresses to pass the end of a small range.
const WALK: usize = 20;

/// Every address that a config yields is in its subnet, no gateway, and on one node only.
pub fn config(input: &[u8]) -> Option<()> {
    let network: Network = ferrule_json::from_slice(input).ok()?;
    let requested = network.requested(&Default::default()).ok()?;
    let ipam = &network.ipam;
    let nodes: BTreeSet<&str> = match &ipam.nodes {
        Some(Value::Object(map)) => map.keys().map(String::as_str).collect(),
        Some(list) => list.as_array()?.iter().filter_map(Value::as_str).take(8).collect(),
        None => BTreeSet::new(),
    };
    let shares: Vec<Vec<RangeSet>> = match ipam.nodes {
        Some(_) => nodes.iter().filter_map(|node| share(ipam, node).ok()).collect(),
        None => vec![ipam.sets().ok()?],
    };
    for set in shares.iter().flatten() {
        for previous in [requested.first().copied(), Some(set.ranges()[0].last)] {
            for (range, ip) in set.after(previous).take(WALK) {
                assert!(range.contains(ip) && range.subnet.contains(&ip) && ip != range.gateway);
            }
        }
    }
    let ranges = |node: usize| shares[node].iter().flat_map(RangeSet::ranges);
    for node in 0..shares.len() {
        for theirs in (0..node).flat_map(ranges) {
            assert!(ranges(node).all(|ours| ours.last < theirs.first || theirs.last < ours.first));
        }
    }
    shares.first().map(drop)
}

#[test]
fn the_seeds_are_accepted() {
    config(include_bytes!("../../../fuzz/seeds/ipam-config/host-local")).unwrap();
    config(include_bytes!("../../../fuzz/seeds/ipam-config/sliced")).unwrap();
    config(include_bytes!("../../../fuzz/seeds/ipam-config/mapped")).unwrap();
}
