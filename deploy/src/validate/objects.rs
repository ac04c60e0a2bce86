//! Kubernetes objects. Kinds that have nothing to do with Ferrule are passed over.

use std::collections::BTreeMap;

use ferrule_device_plugin::validate_claim_parameters;
use ferrule_k8s::Definition;
use ferrule_kubelet::DRA_DRIVER;
use ferrule_multus::{NETWORKS_ANNOTATION, annotation_warnings, parse_networks};
use serde_json::Value;

use super::inventory::{Inventory, Place, Pod};
use crate::finding::Finding;
use crate::mistakes::misspelt;

pub(super) fn read(object: &Value, file: &Place, inventory: &mut Inventory) {
    let kind = object["kind"].as_str().unwrap_or_default();
    let at = file.within(format_args!(
        "{kind} {}",
        object["metadata"]["name"].as_str().unwrap_or("with no name")
    ));
    let namespace =
        object["metadata"]["namespace"].as_str().unwrap_or(&inventory.namespace).to_owned();
    let slip = misspelt("kind", kind, &["Pod", "NetworkAttachmentDefinition", "ConfigMap"]);
    inventory.report(&at, slip.map(|slip| Finding::problem(slip, "correct the kind")));
    match kind {
        "Pod" => read_pod(object, at, &namespace, 1, inventory),
        "NetworkAttachmentDefinition" => {
            match Definition::from_manifest(object.clone(), &namespace) {
                Ok(it) => {
                    inventory.add_definition(at, it.to_string(), it.resource.clone(), it.network())
                }
                Err(error) => inventory.report(
                    &at,
                    [Finding::problem(error, "give spec.config as one string of JSON")],
                ),
            }
        }
        "ResourceClaim" => read_parameters(&object["spec"]["devices"], &at, inventory),
        "ResourceClaimTemplate" => {
            read_parameters(&object["spec"]["spec"]["devices"], &at, inventory)
        }
        "DeviceClass" => read_parameters(&object["spec"], &at, inventory),
        "ConfigMap" => {
            for (key, text) in object["data"].as_object().into_iter().flatten() {
                if let Some(text) = text.as_str().filter(|text| is_pool_config(text)) {
                    inventory.add_pools(&at.within(key), text.as_bytes());
                }
            }
        }
        _ if kind.ends_with("List") => {
            object["items"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|item| read(item, file, inventory));
        }
        _ => read_workload(object, at, &namespace, inventory),
    }
}

fn read_parameters(holder: &Value, at: &Place, inventory: &mut Inventory) {
    let all = holder["config"].as_array().into_iter().flatten().map(|config| &config["opaque"]);
    let ours = all.filter(|opaque| opaque["driver"] == DRA_DRIVER);
    let faults = ours.filter_map(|opaque| validate_claim_parameters(&opaque["parameters"]));
    inventory.report(at, faults.map(|fault| Finding::problem(fault, "correct the parameters")));
}

fn is_pool_config(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("\"resourcelist\"")
        || text.contains("\"policies\"") && text.contains("\"resourcename\"")
}

fn read_workload(object: &Value, at: Place, namespace: &str, inventory: &mut Inventory) {
    let templates = ["/spec/template", "/spec/jobTemplate/spec/template"];
    let mut templates = templates.into_iter().filter_map(|path| object.pointer(path));
    let Some(template) = templates.find(|it| it["spec"]["containers"].is_array()) else { return };
    if !networks_of(object).is_null() && networks_of(template).is_null() {
        let message =
            format!("{NETWORKS_ANNOTATION} is on the workload, and its pods do not get it");
        inventory.report(
            &at,
            [Finding::problem(message, "move it to the metadata of the pod template")],
        );
    }
    let replicas = if object["kind"] == "DaemonSet" {
        2
    } else {
        object["spec"]["replicas"].as_u64().unwrap_or(1)
    };
    read_pod(template, at, namespace, replicas, inventory);
}

fn networks_of(object: &Value) -> &Value {
    &object["metadata"]["annotations"][NETWORKS_ANNOTATION]
}

fn read_pod(pod: &Value, at: Place, namespace: &str, replicas: u64, inventory: &mut Inventory) {
    let in_annotation = at.within(NETWORKS_ANNOTATION);
    let fix = "correct the annotation";
    let text = match networks_of(pod) {
        Value::Null => "",
        Value::String(text) => text,
        _ => {
            return inventory.report(
                &in_annotation,
                [Finding::problem("it is not a string", "put it in quotes")],
            );
        }
    };
    let selections = match parse_networks(text, namespace) {
        Ok(selections) => selections,
        Err(error) => return inventory.report(&in_annotation, [Finding::problem(error, fix)]),
    };
    inventory.report(
        &in_annotation,
        annotation_warnings(text).iter().map(|it| Finding::warning(it, fix)),
    );
    if !selections.is_empty() && pod["spec"]["hostNetwork"] == true {
        let message = "a pod on the host's network gets no other";
        inventory.report(&in_annotation, [Finding::problem(message, "remove hostNetwork")]);
    }
    let has_claims = pod["spec"]["resourceClaims"].as_array().is_some_and(|all| !all.is_empty());
    inventory.pods.push(Pod { at, replicas, selections, requests: requests(pod), has_claims });
}

fn requests(pod: &Value) -> BTreeMap<String, u64> {
    let mut all = BTreeMap::<_, u64>::new();
    for container in pod["spec"]["containers"].as_array().into_iter().flatten() {
        // A request for an extended resource must have a limit that equals it.
        for (resource, count) in container["resources"]["limits"].as_object().into_iter().flatten()
        {
            let total = all.entry(resource.clone()).or_default();
            *total = total.saturating_add(ferrule_json::from_value(count).unwrap_or(0));
        }
    }
    all
}
