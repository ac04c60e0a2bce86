//! The key `ipam.type`.

use ferrule_cni::Request;
use serde::Deserialize;

use crate::error::Result;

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
