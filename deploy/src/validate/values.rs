//! The chart's values, read as its templates would turn them into configs.

use ferrule_cni::Network;
use serde::Deserialize;
use serde_json::{Value, json};

use super::inventory::{Inventory, Place};
use crate::finding::Finding;
use crate::mistakes;

const SCHEMA: &str = include_str!("../../chart/values.schema.json");

#[derive(Deserialize)]
struct Entry {
    name: String,
    namespace: Option<String>,
    pool: Option<String>,
    config: Value,
}

/// Says whether the document has any of the chart's keys.
pub(super) fn read(values: &Value, at: &Place, inventory: &mut Inventory) -> bool {
    let schema: Value = serde_json::from_str(SCHEMA).expect("the chart's schema is JSON");
    let mut keys = values.as_object().into_iter().flat_map(|object| object.keys());
    if !keys.any(|key| schema["properties"].get(key).is_some()) {
        return false;
    }
    let unknown_key =
        |key| Finding::problem(format!("the chart has no value {key:?}"), "see its values.yaml");
    inventory.report(at, unknown_keys(values, &schema).into_iter().map(unknown_key));
    inventory.report(&at.within("multus"), mistakes::of_multus(&values["multus"]));
    inventory.injects |= values["injector"]["enabled"] == true;
    let resources = read_pools(values, at, inventory);
    for (index, entry) in values["networks"].as_array().into_iter().flatten().enumerate() {
        read_network(entry, at.within(format_args!("networks[{index}]")), &resources, inventory);
    }
    true
}

/// The dotted paths of the keys that the schema does not allow.
fn unknown_keys(values: &Value, schema: &Value) -> Vec<String> {
    let below = |(key, value): (&String, &Value)| match schema["properties"].get(key) {
        Some(schema) => {
            unknown_keys(value, schema).iter().map(|it| format!("{key}.{it}")).collect()
        }
        None => Vec::from_iter((schema["additionalProperties"] == false).then(|| key.clone())),
    };
    values.as_object().into_iter().flatten().flat_map(below).collect()
}

/// Gives each pool's `prefix/name`, also if the pool is wrong.
fn read_pools(values: &Value, at: &Place, inventory: &mut Inventory) -> Vec<String> {
    let [pools, policies] =
        ["pools", "policies"].map(|key| values[key].as_array().map_or(&[][..], Vec::as_slice));
    if pools.is_empty() && policies.is_empty() {
        return Vec::new();
    }
    let prefix = values["devicePlugin"]["resourcePrefix"].as_str().unwrap_or("intel.com");
    let config = json!({"resourceList": pools, "policies": policies});
    for finding in mistakes::of_pools(config.to_string().as_bytes(), prefix).0 {
        let key = if finding.message.contains("policies[") { "policies" } else { "pools" };
        let message = finding.message.replace("resourceList", "pools");
        inventory.report(&at.within(key), [Finding { message, ..finding }]);
    }
    let selectors = pools.iter().flat_map(|pool| listed(&pool["selectors"]));
    inventory.report(
        &at.within("pools"),
        selectors.flat_map(|it| unquoted_ids(it, &["vendors", "devices", "pKeys"])),
    );
    let nics =
        policies.iter().flat_map(|it| unquoted_ids(&it["nicSelector"], &["vendor", "deviceID"]));
    inventory.report(&at.within("policies"), nics);
    let resource = |pool: &Value| {
        Some(format!(
            "{}/{}",
            pool["resourcePrefix"].as_str().unwrap_or(prefix),
            pool["resourceName"].as_str()?
        ))
    };
    let mut resources: Vec<_> = policies.iter().filter_map(resource).collect();
    // Several policies may fill one pool.
    resources.sort();
    resources.dedup();
    resources.extend(pools.iter().filter_map(resource));
    inventory.resources.extend(resources.clone());
    resources
}

fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// YAML turns `0x154c` into 5452, which is then read as another ID.
fn unquoted_ids(selector: &Value, keys: &[&str]) -> Vec<Finding> {
    let lists = keys.iter().map(|&key| (key, &selector[key]));
    let numbers = lists
        .flat_map(|(key, ids)| listed(ids).iter().filter_map(move |id| Some((key, id.as_u64()?))));
    let finding = |(key, id)| {
        let message =
            format!("{key} has the number {id}, which matches the ID {id}, and not {id:#x}");
        Finding::warning(message, "put the ID in quotes")
    };
    numbers.map(finding).collect()
}

fn read_network(entry: &Value, at: Place, resources: &[String], inventory: &mut Inventory) {
    let (Entry { name, namespace, pool, config }, unknown) =
        match ferrule_json::from_value_with_unknown(entry) {
            Ok(read) => read,
            Err(error) => {
                return inventory.report(&at, [Finding::problem(error, "correct the entry")]);
            }
        };
    let fix = "an entry has name, namespace, pool and config; the plugin's keys go in config";
    inventory.report(&at, unknown.iter().map(|key| Finding::problem(key, fix)));
    let resource = pool.map(|pool| {
        let mut named = resources.iter().filter(|it| it.rsplit('/').next() == Some(&pool));
        match (named.next(), named.next()) {
            (Some(resource), None) => return resource.clone(),
            _ if pool.contains('/') => {}
            _ => {
                let message = format!("not exactly one of the pools is named {pool:?}");
                inventory.report(&at, [Finding::problem(message, "add it, or write prefix/name")]);
            }
        }
        pool
    });
    let name = format!("{}/{name}", namespace.as_deref().unwrap_or("default"));
    inventory.add_definition(at, name, resource, Network::from_json(&config).map(Some));
}
