//! `node_slice_size`: each node claims its own part of the range, with no controller.

use std::collections::HashSet;

use ferrule_cni::{Code, Error};
use ipnet::IpNet;
use serde_json::json;

use crate::api::{Api, SLICES, operation};
use crate::objects::{Pool, Slice, Slices, pool_name};
use crate::range::{Range, invalid};
use crate::reclaim;
use crate::release::keeps_changing;

/// The Go controller can assign only the slices that are listed. Further ones are listed when they are claimed.
const LISTED: usize = 1024;
/// More nodes than a cluster can have.
const MAX_SLICES: usize = 8192;

/// The node's slice, which it claims if it has none. `name` is the NodeSlicePool's.
pub(crate) async fn claim(
    api: &Api,
    name: &str,
    range: &Range,
    length: u8,
    node: &str,
) -> Result<IpNet, Error> {
    let all = || range.slices(length).take(MAX_SLICES);
    while !api.time_left().is_zero() {
        let Some(Slices { metadata, spec, status }) = api.get(SLICES, name).await? else {
            let free: Vec<_> = all()
                .take(LISTED)
                .map(|slice_range| Slice { node_name: String::new(), slice_range })
                .collect();
            let spec = json!({"range": range.subnet, "sliceSize": format!("/{length}")});
            api.create(
                SLICES,
                json!({"metadata": {"name": name}, "spec": spec, "status": {"allocations": free}}),
            )
            .await?;
            continue;
        };
        if spec.range != range.subnet
            || spec.slice_size.trim_start_matches('/') != length.to_string()
        {
            return Err(invalid(format_args!(
                "the NodeSlicePool {name} cuts {} into {}; give this network its own network_name, or delete that object once its pods are gone",
                spec.range, spec.slice_size
            )));
        }
        let mut slices = status.allocations;
        if let Some(own) = slices.iter().find(|slice| slice.node_name == node) {
            return Ok(own.slice_range);
        }
        let taken: HashSet<_> =
            slices.iter().filter(|it| !it.node_name.is_empty()).map(|it| it.slice_range).collect();
        let Some(free) = all().find(|slice| !taken.contains(slice)) else {
            let message = format_args!(
                "other nodes have every /{length} of {}; widen the range, or delete the nodes that are gone",
                range.subnet
            );
            return Err(Error::new(Code::TRY_AGAIN, message));
        };
        match slices.iter_mut().find(|slice| slice.slice_range == free) {
            Some(listed) => listed.node_name = node.into(),
            None => slices.push(Slice { node_name: node.into(), slice_range: free }),
        }
        if replace(api, name, &metadata.resource_version, &slices).await? {
            return Ok(free);
        }
    }
    Err(keeps_changing(name))
}

/// Frees the slices of the nodes that are gone, once no address in them is left.
pub(crate) async fn free_orphans(
    api: &Api,
    pools: &[Pool],
    is_in_service: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    for Slices { metadata, status, .. } in api.list(SLICES).await? {
        let (mut slices, mut has_changed) = (status.allocations, false);
        for Slice { node_name, slice_range } in &mut slices {
            let ending = pool_name("", node_name, *slice_range);
            let is_used = |pool: &Pool| {
                pool.metadata.name.ends_with(&ending) && !pool.spec.allocations.is_empty()
            };
            if !node_name.is_empty()
                && !is_in_service(node_name)
                && !pools.iter().any(is_used)
                && reclaim::is_gone(api, node_name).await?
            {
                (*node_name, has_changed) = (String::new(), true);
            }
        }
        if has_changed {
            replace(api, &metadata.name, &metadata.resource_version, &slices).await?;
        }
    }
    Ok(())
}

async fn replace(api: &Api, name: &str, version: &str, slices: &[Slice]) -> Result<bool, Error> {
    let operations = [
        operation("test", &["metadata", "resourceVersion"], version),
        operation("add", &["status"], json!({"allocations": slices})),
    ];
    api.patch(SLICES, name, &operations).await
}
