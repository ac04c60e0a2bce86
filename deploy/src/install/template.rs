//! The generated multus config: the primary's, wrapped.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ferrule_cni::Version;
use ferrule_json::Object;
use serde_json::{Value, json};

use crate::node::conf_dir::{self, ConfigFile, GENERATED, RETIRED};

/// How to find the primary's config and what to put around it.
#[derive(Debug, Default)]
pub(crate) struct ConfigTemplate {
    pub primary_dir: PathBuf,
    /// The primary's file, if it is not simply the first.
    pub primary_name: Option<String>,
    /// Keys of multus's own.
    pub settings: Object,
    /// The version to speak with the runtime, if not the primary's.
    pub version: Option<Version>,
    /// Impose that version on the primary too.
    pub force_version: bool,
    /// Go by the primary's network name.
    pub take_name: bool,
    /// Hide the primary's file from the runtime once it is wrapped.
    pub retire_primary: bool,
    /// Wrap the first primary that is seen, and follow no change.
    pub once: bool,
}

impl ConfigTemplate {
    pub(super) fn find_primary(&self) -> Result<Option<ConfigFile>> {
        let mut candidates = match &self.primary_name {
            Some(name) => vec![self.primary_dir.join(name)],
            None => conf_dir::list(&self.primary_dir)?,
        };
        if self.retire_primary {
            match &self.primary_name {
                Some(name) => candidates.push(self.primary_dir.join(format!("{name}.{RETIRED}"))),
                None => candidates.extend(conf_dir::retired(&self.primary_dir)?),
            }
            // A retired file keeps its place, just behind a newer one of its name.
            candidates.sort();
        }
        candidates.retain(|path| path.exists());
        conf_dir::primary(&candidates)
    }

    /// The file's name and content.
    pub(super) fn wrap(&self, primary: &ConfigFile) -> Result<(&'static str, Value)> {
        let mut delegate = primary.json.as_object().cloned().unwrap_or_default();
        // Not the newest of `cniVersions`, which a runtime that predates that key could not speak.
        let declared = ferrule_json::get(&delegate, "cniVersion").and_then(Value::as_str);
        let declared = declared.and_then(|version| version.parse().ok());
        let version =
            self.version.or(declared).or(primary.network.version).unwrap_or(Version::V0_3_1);
        if self.force_version {
            ferrule_json::set(&mut delegate, "cniVersion", version.as_str());
        }
        let name = if self.take_name {
            let missing = || format!("{} has no \"name\" to take", primary.path.display());
            primary.network.name.as_ref().with_context(missing)?.as_str()
        } else {
            "multus-cni-network"
        };

        let mut plugin = Object::from_iter([("type".into(), "multus".into())]);
        let capabilities = capabilities(primary);
        if !capabilities.is_empty() {
            plugin.insert("capabilities".into(), capabilities.into());
        }
        for (key, value) in &self.settings {
            ferrule_json::set(&mut plugin, key, value.clone());
        }
        plugin.insert("delegates".into(), json!([delegate]));

        let mut config = Object::new();
        config.insert("cniVersion".into(), version.as_str().into());
        config.insert("name".into(), name.into());
        let [single, list] = GENERATED;
        // CNI 1.0.0 dropped configs that are not lists.
        if version >= Version::V1_0_0 {
            config.insert("plugins".into(), json!([plugin]));
            return Ok((list, config.into()));
        }
        config.extend(plugin);
        Ok((single, config.into()))
    }
}

/// The runtime hands multus only what multus declares, so it declares all that the primary does.
fn capabilities(primary: &ConfigFile) -> Object {
    let plugins = primary.network.plugins.iter();
    let named = plugins.filter_map(|plugin| ferrule_json::get(plugin, "capabilities")?.as_object());
    let enabled = named.flat_map(Object::keys).filter(|name| primary.network.has_capability(name));
    enabled.map(|name| (name.clone(), true.into())).collect()
}
