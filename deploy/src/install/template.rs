//! The generated multus config: the primary's, wrapped.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ferrule_cni::Version;
use ferrule_json::Object;
use ferrule_multus::SHIM;
use serde_json::{Value, json};

use crate::node::conf_dir::{self, ConfigFile, GENERATED, RETIRED};

/// How to find the primary's config and what to put around it.
#[derive(Debug, Default)]
pub(crate) struct ConfigTemplate {
    pub primary_dir: PathBuf,
    /// The primary's file, if it is not simply the first.
    pub primary_name: Option<String>,
    /// That folder as the node sees it, for a config like thick multus's: of the type `multus-shim`,
    /// and with the primary's path in place of its content.
    pub shim_primary_dir: Option<PathBuf>,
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
    /// `last` names the one that was wrapped before. While that is away, as in an upgrade, the next
    /// in the folder may be the runtime's own bridge, so only an earlier one can take its place.
    pub(super) fn find_primary(&self, last: Option<&str>) -> Result<Option<ConfigFile>> {
        let mut candidates =
            match self.primary_name.as_ref().map(|name| self.primary_dir.join(name)) {
                Some(named) if named.exists() => vec![named],
                Some(named) => vec![conf_dir::twin(&named)],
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
        let last = last.filter(|_| self.primary_name.is_none()).map(Path::new);
        let may_be_primary = |path: &Path| {
            last.is_none_or(|last| stem(path) == stem(last) || path.file_name() < last.file_name())
        };
        candidates.retain(|path| path.exists() && may_be_primary(path));
        conf_dir::primary(&candidates)
    }

    /// The file's name and content. A plugin that `runs_after_us` is left out of the primary's list.
    pub(super) fn wrap(
        &self,
        primary: &ConfigFile,
        runs_after_us: impl Fn(&Value) -> bool,
    ) -> Result<(&'static str, Value)> {
        let mut delegate = primary.json.as_object().cloned().unwrap_or_default();
        if let Some(Value::Array(plugins)) = delegate.get_mut("plugins") {
            plugins.retain(|plugin| !runs_after_us(plugin));
        }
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

        let kind = if self.shim_primary_dir.is_some() { SHIM } else { "multus" };
        let mut plugin = Object::from_iter([("type".into(), kind.into())]);
        let capabilities = capabilities(primary);
        if !capabilities.is_empty() {
            plugin.insert("capabilities".into(), capabilities.into());
        }
        for (key, value) in &self.settings {
            ferrule_json::set(&mut plugin, key, value.clone());
        }
        match self.shim_primary_dir.as_ref().zip(primary.path.file_name()) {
            None => drop(plugin.insert("delegates".into(), json!([delegate]))),
            Some(_) if ferrule_json::get(&plugin, "clusterNetwork").is_some_and(|it| it != "") => {}
            Some((dir, file)) => {
                ferrule_json::set(&mut plugin, "clusterNetwork", dir.join(file).to_string_lossy())
            }
        }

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

/// What a config's name keeps when it becomes a list, or is retired.
fn stem(path: &Path) -> PathBuf {
    let name = Path::new(path.file_name().unwrap_or_default());
    let is_retired = name.extension().is_some_and(|end| end == RETIRED);
    if is_retired { name.with_extension("").with_extension("") } else { name.with_extension("") }
}

/// The runtime hands multus only what multus declares, so it declares all that the primary does.
fn capabilities(primary: &ConfigFile) -> Object {
    let plugins = primary.network.plugins.iter();
    let named = plugins.filter_map(|plugin| ferrule_json::get(plugin, "capabilities")?.as_object());
    let enabled = named.flat_map(Object::keys).filter(|name| primary.network.has_capability(name));
    enabled.map(|name| (name.clone(), true.into())).collect()
}
