//! What the installer must know after a restart, and cannot tell from the configs.

use std::path::Path;

use anyhow::Result;
use ferrule_cni::files;
use serde::{Deserialize, Serialize};

use crate::node::paths::NOTES;
use crate::node::place;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    /// The file name of the config that was wrapped last.
    pub primary: Option<String>,
    /// The types of the plugins in the config that was copied last. Any others are other agents'.
    pub plugins: Vec<String>,
}

impl Notes {
    /// They are hints, so damaged ones are none.
    pub(super) fn load(conf_dir: &Path) -> Self {
        let bytes = files::read(&conf_dir.join(NOTES), ferrule_json::MAX_BYTES).ok().flatten();
        bytes.and_then(|bytes| ferrule_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub(super) fn save(&self, conf_dir: &Path) -> Result<()> {
        place::private(&conf_dir.join(NOTES), &serde_json::to_vec(self)?).map(drop)
    }
}
