//! The mistakes between files. What no file defines may exist in the cluster, and gets a warning at most.

use std::collections::BTreeMap;

use ferrule_multus::Selection;
use serde_json::Value;

use super::inventory::{Definition, Inventory, Place, Pod, Row};
use crate::finding::{Finding, Level};
use crate::mistakes::Plugin;

pub(super) fn check(inventory: &mut Inventory) {
    let mut rows = Vec::new();
    for definition in inventory.definitions.values() {
        rows.extend(
            unknown_pool(inventory, definition)
                .map(|finding| Row { at: definition.at.clone(), finding }),
        );
    }
    let mut owners = BTreeMap::new();
    for pod in &inventory.pods {
        let mut findings = shortages(inventory, pod);
        for selection in &pod.selections {
            let definition = inventory.definitions.get(&selection.to_string());
            let network = definition.and_then(|it| it.network.as_ref());
            findings.extend(
                definition.is_none().then(|| unknown_network(inventory, selection)).flatten(),
            );
            if let Some(fix) = network.and_then(|network| selection.missing_ips(network)) {
                findings
                    .push(Finding::problem(format!("network {selection} cannot be attached"), fix));
            }
            for address in fixed_addresses(selection, definition) {
                findings.extend(duplicate(pod, selection, address, &mut owners));
            }
        }
        rows.extend(findings.into_iter().map(|finding| Row { at: pod.at.clone(), finding }));
    }
    inventory.rows.extend(rows);
}

fn unknown_pool(inventory: &Inventory, definition: &Definition) -> Option<Finding> {
    let (pools, resource) = (&inventory.resources, definition.resource.as_ref()?);
    (!pools.is_empty() && resource.contains('/') && !pools.contains(resource)).then(|| {
        let fix = format!("unless another plugin serves it, use one of {}", pools.join(", "));
        Finding::warning(format!("no pool here is named {resource}"), fix)
    })
}

fn unknown_network(inventory: &Inventory, selection: &Selection) -> Option<Finding> {
    let suffix = format!("/{}", selection.name);
    let fix = match inventory.definitions.keys().find(|name| name.ends_with(&suffix)) {
        Some(elsewhere) => format!("write {elsewhere}, if that is the one"),
        None if inventory.definitions.is_empty() => return None,
        None => "define it, or correct its name".into(),
    };
    Some(Finding::warning(format!("no file here defines the network {selection}"), fix))
}

fn shortages(inventory: &Inventory, pod: &Pod) -> Vec<Finding> {
    let mut needs = BTreeMap::<_, u64>::new();
    let definitions =
        pod.selections.iter().filter_map(|it| inventory.definitions.get(&it.to_string()));
    for resource in definitions.filter_map(|definition| definition.resource.as_ref()) {
        *needs.entry(resource).or_default() += 1;
    }
    let shortage = |(resource, needed): (&String, u64)| {
        let has = pod.requests.get(resource).copied().unwrap_or(0);
        // A resource that is not a pool's may only mark nodes.
        let level =
            if inventory.resources.contains(resource) { Level::Problem } else { Level::Warning };
        let message = format!("its networks need {needed} of {resource}, and it requests {has}");
        let fix = format!("set `{resource}: {needed}` in a container's resources.limits");
        (has < needed && !inventory.injects && !pod.has_claims)
            .then(|| Finding::new(level, message, fix))
    };
    needs.into_iter().filter_map(shortage).collect()
}

/// The IP and MAC addresses that the annotation or the config gives the pod.
fn fixed_addresses(selection: &Selection, definition: Option<&Definition>) -> Vec<String> {
    let plugins: Vec<_> =
        definition.iter().flat_map(|it| &it.network).flat_map(Plugin::all).collect();
    let mac = selection
        .requested_mac()
        .or_else(|| plugins.iter().find_map(|it| it.text(&["mac"]).parse().ok()));
    let mut all: Vec<_> = selection.requested_ips().map(|ip| ip.to_string()).collect();
    if all.is_empty() {
        let lists = plugins
            .iter()
            .filter(|it| it.ipam() == "static")
            .filter_map(|it| it.get(&["ipam", "addresses"]));
        let entries = lists.filter_map(Value::as_array).flatten();
        all.extend(
            entries
                .filter_map(|it| Some(it["address"].as_str()?.split('/').next()?.to_lowercase())),
        );
    }
    all.extend(mac.map(|mac| mac.to_string()));
    all
}

fn duplicate<'a>(
    pod: &'a Pod,
    selection: &Selection,
    address: String,
    owners: &mut BTreeMap<(String, String), &'a Place>,
) -> Option<Finding> {
    let first = *owners.entry((selection.to_string(), address.clone())).or_insert(&pod.at);
    let rival = match std::ptr::eq(first, &pod.at) {
        false => format!("{first} has"),
        true if pod.replicas > 1 => "its other replicas have".into(),
        true => return None,
    };
    let message = format!("{rival} {address} on network {selection} too");
    Some(Finding::problem(message, "give each pod its own, or let IPAM choose"))
}
