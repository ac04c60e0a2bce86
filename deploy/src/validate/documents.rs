//! From a file to its documents, each of which is known by its keys.

use std::path::Path;

use anyhow::{Result, anyhow};
use ferrule_cni::Network;
use serde_json::Value;

use super::inventory::{Inventory, Place};
use super::{objects, values};
use crate::finding::Finding;
use crate::mistakes;

const MAX_BYTES: usize = 16 << 20;

pub(super) fn read(path: &Path, inventory: &mut Inventory) {
    let at = Place { file: path.display().to_string(), place: String::new() };
    if let Err(error) = read_documents(path, &at, inventory) {
        inventory.report(&at, [Finding::problem(error, "correct the file")]);
    }
}

/// The chart's values have that key too, but are not JSON or have others.
fn is_only_policies(document: &Value, text: &str) -> bool {
    let lone =
        document.as_object().filter(|keys| keys.len() == 1 && text.trim_start().starts_with('{'));
    lone.is_some_and(|keys| ferrule_json::get(keys, "policies").is_some())
}

fn read_documents(path: &Path, at: &Place, inventory: &mut Inventory) -> Result<()> {
    let bytes = ferrule_files::read(path, MAX_BYTES)?;
    let text = ferrule_files::strict_text(&bytes)?;
    let yaml = serde_saphyr::from_multiple::<Value>(&text);
    let has = |document: &Value, key| {
        document.as_object().and_then(|it| ferrule_json::get(it, key)).is_some()
    };
    // The programs read these two as JSON, which is stricter.
    match yaml.as_deref() {
        Ok([only]) if has(only, "resourceList") || is_only_policies(only, &text) => {
            inventory.add_pools(at, &bytes)
        }
        Ok([only]) if !has(only, "kind") && (has(only, "type") || has(only, "plugins")) => {
            let network = Network::from_json(&ferrule_json::parse(&bytes)?)?;
            inventory.report(at, mistakes::of_network(&network, true));
        }
        Ok(documents) if documents.iter().all(Value::is_null) => {
            inventory.report(
                at,
                [Finding::warning("it is empty", "check what wrote it, or leave it out")],
            );
        }
        Ok(documents) => {
            for (index, document) in documents.iter().enumerate().filter(|(_, it)| !it.is_null()) {
                if has(document, "kind") {
                    objects::read(document, at, inventory);
                } else if !values::read(document, at, inventory) {
                    let message =
                        "it is no pool config, CNI config, chart values or Kubernetes object";
                    let fix = "look for a misspelt top-level key, or leave the file out";
                    inventory.report(
                        &at.within(format_args!("document {}", index + 1)),
                        [Finding::problem(message, fix)],
                    );
                }
            }
        }
        Err(error) => return Err(anyhow!("{}", error.without_snippet())),
    }
    Ok(())
}
