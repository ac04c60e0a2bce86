//! `node-ranges`: one config for the cluster, and no address on two nodes.

use std::collections::BTreeSet;
use std::path::Path;

use ferrule_cni::{Error, files};
use serde_json::Value;

use crate::config::{Ipam, NodeKeys};
use crate::error::invalid;
use crate::range::{RangeSet, overlap};

/// Where the installer writes the node's name. Without it, the host name is used.
pub const NODE_NAME_FILE: &str = "/var/lib/cni/sriov/node-name";
const MAX_NAME_FILE: usize = 1024;

/// This node's name, in lower case as the kubelet makes it.
pub(crate) fn node_name(file: &Path) -> Result<String, Error> {
    let written = normal(files::read(file, MAX_NAME_FILE)?.unwrap_or_default());
    if written.is_empty() {
        return Ok(normal(rustix::system::uname().nodename().to_bytes()));
    }
    Ok(written)
}

/// A name in a config is decoded too, since it may have been pasted in with its file's mark.
fn normal(name: impl AsRef<[u8]>) -> String {
    ferrule_files::text(name.as_ref()).trim().to_ascii_lowercase()
}

/// The name of a node that the config lists, if it lists any.
pub(crate) fn first(ipam: &Ipam) -> String {
    let name = match &ipam.nodes {
        Some(Value::Object(map)) => map.keys().next().cloned(),
        list => list.as_ref().and_then(|list| listed(list).ok()?.into_iter().next()),
    };
    normal(name.unwrap_or_default())
}

/// A list without `slices` works until it grows. Clusters run such configs, so it is not refused.
pub(crate) fn warning(ipam: &Ipam) -> Option<String> {
    let count = listed(ipam.nodes.as_ref().filter(|_| ipam.slices.is_none())?).ok()?.len();
    Some(format!(
        "ipam has no \"slices\", so a change to \"nodes\" would move each node's range onto addresses \
         that are in use; set \"slices\": {count}, or more if no pod uses the network yet"
    ))
}

fn listed(nodes: &Value) -> Result<Vec<String>, Error> {
    ferrule_json::from_value(nodes).map_err(|error| invalid(error).context("nodes"))
}

/// The sets of `node`. Every node's are checked, so that all nodes refuse a faulty config alike.
pub(crate) fn share(ipam: &Ipam, node: &str) -> Result<Vec<RangeSet>, Error> {
    match &ipam.nodes {
        None => Err(invalid(
            "\"nodes\" is required: a list of node names, or a map from names to ranges",
        )),
        Some(Value::Object(map)) => mapped(ipam, map, node),
        Some(list) => sliced(ipam, &listed(list)?, node),
    }
}

fn sliced(ipam: &Ipam, names: &[String], node: &str) -> Result<Vec<RangeSet>, Error> {
    let count = ipam.slices.unwrap_or(names.len());
    if count < names.len() {
        return Err(invalid(format_args!(
            "{} nodes are listed, but \"slices\" is {count}",
            names.len()
        )));
    }
    let sets = ipam.sets()?;
    if let Some([(_, a), (_, b)]) = overlap(sets.iter().flat_map(RangeSet::ranges).enumerate()) {
        return Err(invalid(format_args!("ranges {a} and {b} overlap")));
    }
    let index = position(names.iter(), node)?;
    let cut = |set: &RangeSet| {
        set.ranges().iter().map(|range| range.slice(index, count)).collect::<Result<_, _>>()
    };
    sets.iter().map(|set| RangeSet::new(cut(set)?)).collect()
}

fn mapped(ipam: &Ipam, map: &ferrule_json::Object, node: &str) -> Result<Vec<RangeSet>, Error> {
    if ipam.has_own_ranges() {
        return Err(invalid(
            "with a map of nodes, \"ranges\", \"rangeStart\" and \"rangeEnd\" go in each node's entry, and \"slices\" has no use",
        ));
    }
    let entry = |value| {
        let (keys, unknown): (NodeKeys, _) =
            ferrule_json::from_value_with_unknown(value).map_err(invalid)?;
        // A misspelt end would widen the node's range.
        unknown
            .iter()
            .find(|key| key.suggestion.is_some())
            .map_or(Ok(()), |key| Err(invalid(key)))?;
        ipam.sets_of(&keys)
    };
    let mut shares = map
        .iter()
        .map(|(name, value)| {
            entry(value).map_err(|error| error.context(format_args!("node {name:?}")))
        })
        .collect::<Result<Vec<_>, _>>()?;
    let named = map.keys().zip(&shares);
    let ranges = named.flat_map(|(name, sets)| {
        sets.iter().flat_map(RangeSet::ranges).map(move |range| (name, range))
    });
    if let Some([(one, a), (other, b)]) = overlap(ranges) {
        return Err(invalid(format_args!(
            "range {a} of node {one:?} overlaps range {b} of node {other:?}"
        )));
    }
    Ok(shares.swap_remove(position(map.keys(), node)?))
}

fn position<'a>(
    mut names: impl Iterator<Item = &'a String> + Clone,
    node: &str,
) -> Result<usize, Error> {
    let mut seen = BTreeSet::new();
    if let Some(twice) = names.clone().find(|name| !seen.insert(normal(name))) {
        return Err(invalid(format_args!("node {twice:?} is listed twice")));
    }
    names.position(|name| normal(name) == node).ok_or_else(|| {
        invalid(format_args!(
            "this node, {node:?}, is not in \"nodes\"; add it to the network's definition"
        ))
    })
}
