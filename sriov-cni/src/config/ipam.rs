//! The key `ipam.type`.

use std::path::PathBuf;

use ferrule_cni::{Request, find_plugin, is_this_program};
use serde::Deserialize;

use crate::error::{Error, Result};

/// Who gives a network its addresses.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum IpamType {
    /// Nobody: the network is layer 2 only.
    #[default]
    None,
    /// This process.
    Builtin,
    /// The plugin of this name.
    External(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    ipam: IpamKeys,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IpamKeys {
    r#type: String,
}

impl IpamType {
    pub(crate) fn read(request: &Request) -> Result<Self> {
        let Keys { ipam } = ferrule_json::from_value(&request.config)?;
        Ok(Self::named(ipam.r#type.trim()))
    }

    pub(crate) fn named(name: &str) -> Self {
        match name {
            "" => Self::None,
            name if ferrule_ipam::serves(name) => Self::Builtin,
            name => Self::External(name.to_owned()),
        }
    }
}

/// Refuses an IPAM plugin that would run us again, and so wait for our own locks.
pub(crate) fn check_plugin(plugin: &str, path: &[PathBuf]) -> Result<()> {
    let is_us = find_plugin(plugin, path).is_ok_and(|binary| is_this_program(&binary));
    if is_us || matches!(plugin, "sriov" | "multus") {
        return Err(Error::Config(format!(
            "ipam: {plugin:?} hands out no addresses; use a type such as host-local or whereabouts"
        )));
    }
    Ok(())
}
