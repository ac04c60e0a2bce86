//! Where a config means one thing to Go's plugin and another to this one.

use std::collections::HashSet;

use ferrule_json::{Object, get};
use ferrule_pci::PciAddress;
use serde_json::Value;

use super::document::Config;
use super::selector::LISTS;
use super::values::HexId;

/// Lists what in a pool config would change its meaning on a switch from Go's plugin, one line
/// each, starting with the place. An empty list means that both read it alike.
pub fn migration_notes(config: &[u8]) -> Vec<String> {
    let mut notes = match Config::parse(config, "intel.com", &Config::default()) {
        Ok(parsed) => parsed.errors,
        Err(error) => return vec![format!("{error:#}; sriovdp will not start")],
    };
    let document = match serde_json::from_slice::<Object>(config) {
        Ok(document) => document,
        Err(error) => {
            notes.push(format!("Go's plugin cannot read this file ({error}) and offers nothing; its pools will be offered"));
            return notes;
        }
    };
    for (place, pool) in objects(&document, "resourceList") {
        let mut note = |text: String| notes.push(format!("{place}.{text}"));
        pool_notes(pool).for_each(&mut note);
        for (place, selector) in objects(pool, "selectors") {
            selector_notes(selector).iter().for_each(|text| note(format!("{place}.{text}")));
        }
    }
    notes
}

/// The object under `key`, or each of a list of them, with its place.
fn objects<'a>(parent: &'a Object, key: &str) -> Vec<(String, &'a Object)> {
    match get(parent, key) {
        Some(Value::Object(one)) => vec![(key.to_owned(), one)],
        Some(Value::Array(list)) => {
            let placed =
                |(at, one): (usize, &'a Value)| Some((format!("{key}[{at}]"), one.as_object()?));
            list.iter().enumerate().filter_map(placed).collect()
        }
        _ => Vec::new(),
    }
}

fn pool_notes(pool: &Object) -> impl Iterator<Item = String> {
    let is_text_map =
        |pairs: &Value| pairs.as_object().is_none_or(|pairs| pairs.values().all(Value::is_string));
    let info = get(pool, "additionalInfo").and_then(Value::as_object);
    let known_type = |kind: &Value| {
        matches!(kind.as_str(), Some("" | "netDevice" | "accelerator" | "auxNetDevice"))
    };
    let accepted = [
        ("resourceName", get(pool, "resourceName").is_none_or(Value::is_string)),
        ("deviceType", get(pool, "deviceType").is_none_or(known_type)),
        ("excludeTopology", get(pool, "excludeTopology").is_none_or(Value::is_boolean)),
        ("additionalInfo", info.is_none_or(|info| info.values().all(is_text_map))),
    ];
    let refused = accepted.into_iter().filter(|(_, accepted)| !accepted);
    let refused =
        refused.map(|(key, _)| format!("{key}: Go's plugin refuses this value and offers nothing"));
    let respelt = info.into_iter().flat_map(Object::keys).filter_map(|key| {
        let exact = exact_spelling("pciAddresses", key).filter(|exact| exact != key)?;
        Some(format!("additionalInfo: Go's plugin ignores {key:?}; it will apply to {exact}"))
    });
    refused.chain(respelt)
}

fn selector_notes(selector: &Object) -> Vec<String> {
    let dropped = |key| {
        format!("{key}: Go's plugin drops the pool for this value's type; it will be offered")
    };
    let mistyped = |key: &&str| get(selector, key).is_some_and(|value| !value.is_boolean());
    let mut notes: Vec<_> =
        ["isRdma", "needVhostNet"].into_iter().filter(mistyped).map(dropped).collect();
    for key in LISTS.into_iter().chain(["vdpaType"]) {
        let Some(value) = get(selector, key) else { continue };
        let texts = match key {
            "vdpaType" => value.as_str().map(|text| vec![text]),
            _ => value.as_array().and_then(|list| list.iter().map(Value::as_str).collect()),
        };
        let Some(texts): Option<Vec<&str>> = texts else {
            notes.push(dropped(key));
            continue;
        };
        let mut pfs = HashSet::new();
        for text in texts {
            if let Some(exact) = exact_spelling(key, text).filter(|exact| exact != text) {
                notes.push(format!(
                    "{key}: {text:?} matches nothing in Go's plugin; it will match as {exact:?}"
                ));
            }
            let pf = text.split('#').next().unwrap_or_default().to_lowercase();
            if matches!(key, "pfNames" | "rootDevices") && !pfs.insert(pf) {
                notes.push(format!(
                    "{key}: Go's plugin ignores {text:?}, a PF's second entry; it will count"
                ));
            }
        }
    }
    notes
}

/// How Go's plugin needs a value to be written.
fn exact_spelling(key: &str, text: &str) -> Option<String> {
    let hex = || HexId::try_from(text.to_owned()).ok().map(|id| id.0);
    let address = |text: &str| text.parse::<PciAddress>().ok().map(|address| address.to_string());
    Some(match key {
        "vendors" | "devices" => format!("{:04x}", hex()?),
        "pKeys" => format!("{:#06x}", hex()?),
        "pciAddresses" => address(text)?,
        "pfNames" => text.replace(' ', ""),
        "rootDevices" => {
            let (pf, indexes) = text.split_at(text.find('#').unwrap_or(text.len()));
            // Go's plugin compares these in any case.
            let exact = address(pf)? + &indexes.replace(' ', "");
            if exact.eq_ignore_ascii_case(text) { text.to_owned() } else { exact }
        }
        "linkTypes" | "auxTypes" | "vdpaType" => text.trim().to_lowercase(),
        _ => text.trim().to_owned(),
    })
}
