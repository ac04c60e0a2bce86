//! A folder of CNI configs, read as the container runtime reads it: the first in name order wins.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ferrule_cni::{Network, files};
use ferrule_json::Object;
use ferrule_multus::Config;
use serde_json::Value;

/// The generated config's name before CNI 1.0.0, and since.
pub(crate) const GENERATED: [&str; 2] = ["00-multus.conf", "00-multus.conflist"];
/// What `--rename-conf-file` appends to the primary's config.
pub(crate) const RETIRED: &str = "old";
/// What Cilium appends to every config but its own.
const DISPLACED: &str = "cilium_bak";
/// The advice for a [`displaced`] config.
pub(crate) const CILIUM_FIX: &str = "set Cilium's cni.exclusive=false (cni-exclusive in the \
    cilium-config ConfigMap), restart its agents, then restart the installer's pods";

/// One readable config or config list.
#[derive(Debug, Clone)]
pub(crate) struct ConfigFile {
    pub path: PathBuf,
    pub json: Value,
    pub network: Network,
}

impl ConfigFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let bytes = files::read(path, ferrule_json::MAX_BYTES)?;
        let bytes = bytes.with_context(|| format!("{} is gone", path.display()))?;
        let parse = || -> Result<Self> {
            let json = ferrule_json::parse(&bytes)?;
            Ok(Self { path: path.into(), network: Network::from_json(&json)?, json })
        };
        parse().with_context(|| format!("{} is no CNI config", path.display()))
    }

    pub(crate) fn is_multus(&self) -> bool {
        Config::is_multus(&self.network)
    }

    /// Those keys of a multus config that the plugin would accept.
    pub(crate) fn multus_config(&self) -> Config {
        Config::read_valid_keys(self.multus_entry())
    }

    /// multus's own keys, among those of the plugins that are chained to it.
    pub(crate) fn multus_entry(&self) -> &Object {
        &self.network.plugins[Config::position_in(&self.network).unwrap_or(0)]
    }
}

/// The files that the runtime would consider, in its order.
pub(crate) fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(entries(dir)?.into_iter().filter(|path| is_config(path)).collect())
}

/// The configs that `--rename-conf-file` has hidden from the runtime.
pub(crate) fn retired(dir: &Path) -> Result<Vec<PathBuf>> {
    renamed(dir, RETIRED)
}

/// The multus configs that Cilium has moved aside.
pub(crate) fn displaced(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut moved = renamed(dir, DISPLACED)?;
    moved.retain(|path| ConfigFile::read(path).is_ok_and(|config| config.is_multus()));
    Ok(moved)
}

/// The first of `candidates` that is a readable multus config.
pub(crate) fn first_multus(candidates: &[PathBuf]) -> Option<ConfigFile> {
    candidates.iter().flat_map(|path| ConfigFile::read(path)).find(ConfigFile::is_multus)
}

/// The first of `candidates` that is not multus's. An unreadable one is an error rather than
/// skipped: it may be the primary, half written, and the next in line some other network.
pub(crate) fn primary(candidates: &[PathBuf]) -> Result<Option<ConfigFile>> {
    for path in candidates.iter().filter(|path| !is_generated(path)) {
        let config = ConfigFile::read(path)?;
        if !config.is_multus() {
            return Ok(Some(config));
        }
    }
    Ok(None)
}

/// The name that a config gets when another agent turns it into a list, and the other way round.
pub(crate) fn twin(path: &Path) -> PathBuf {
    path.with_extension(if path.extension().is_some_and(|end| end == "conflist") {
        "conf"
    } else {
        "conflist"
    })
}

pub(crate) fn is_generated(path: &Path) -> bool {
    GENERATED.iter().any(|name| path.ends_with(name))
}

fn renamed(dir: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let was_config = |path: &PathBuf| {
        path.extension() == Some(OsStr::new(suffix)) && is_config(&path.with_extension(""))
    };
    Ok(entries(dir)?.into_iter().filter(was_config).collect())
}

fn is_config(path: &Path) -> bool {
    matches!(path.extension().and_then(OsStr::to_str), Some("conf" | "conflist" | "json"))
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(dir).and_then(|dir| dir.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(files::failed("list", dir))?;
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}
