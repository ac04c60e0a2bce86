//! The plugins that other agents, such as Istio's and Linkerd's, have chained to our config.
//!
//! They put theirs back whenever it goes, so only multus's entry is ours to write. The list keeps
//! its file, its version and its other keys.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ferrule_cni::Network;
use ferrule_json::Object;
use ferrule_multus::Config;
use serde_json::{Value, json};

use crate::node::conf_dir::{self, ConfigFile};
use crate::node::place;

pub(super) struct Chain {
    file: ConfigFile,
    before: Vec<Object>,
    after: Vec<Object>,
}

impl Chain {
    /// In the config at `ours` or in its twin. `own` has the types that we have put beside multus.
    pub(super) fn find(ours: &Path, own: &[String]) -> Option<Self> {
        let mut paths = [ours.to_owned(), conf_dir::twin(ours)];
        paths.sort();
        paths.iter().rev().find_map(|path| Self::read(path, own))
    }

    fn read(path: &Path, own: &[String]) -> Option<Self> {
        let file = ConfigFile::read(path).ok()?;
        let multus = Config::position_in(&file.network)?;
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (at, (kind, plugin)) in file.network.types().zip(&file.network.plugins).enumerate() {
            if at != multus && !own.iter().any(|it| it == kind) {
                if at < multus { &mut before } else { &mut after }.push(plugin.clone());
            }
        }
        (before.len() + after.len() > 0).then_some(Self { file, before, after })
    }

    pub(super) fn is_at(&self, path: &Path) -> bool {
        self.file.path == path
    }

    pub(super) fn has(&self, plugin: &Value) -> bool {
        self.before.iter().chain(&self.after).any(|theirs| Some(theirs) == plugin.as_object())
    }

    /// Puts the plugins of `wanted` in our place. Gives the file, and whether it had to change:
    /// a write that changed only the layout would have the other agent write again.
    pub(super) fn update(self, wanted: &Network) -> Result<(PathBuf, bool)> {
        let Self { file: ConfigFile { path, json, network }, before, after } = self;
        let plugins = [before, wanted.plugins.iter().map(as_entry).collect(), after].concat();
        let is_same = plugins.iter().map(as_entry).eq(network.plugins.iter().map(as_entry));
        if is_same && wanted.name == network.name {
            return Ok((path, false));
        }
        let mut list = json.as_object().cloned().unwrap_or_default();
        ferrule_json::set(&mut list, "name", json!(wanted.name));
        ferrule_json::set(&mut list, "plugins", json!(plugins));
        place::private(&path, format!("{:#}\n", Value::from(list)).as_bytes())?;
        Ok((path, true))
    }
}

/// Without the keys that a list sets for all its plugins.
fn as_entry(plugin: &Object) -> Object {
    let mut entry = plugin.clone();
    entry.retain(|key, _| key != "name" && key != "cniVersion");
    entry
}
