//! A config by itself, with no node to run it on.

use ferrule_cni::{Error, Request};
use ferrule_ipam::Pool;
use serde_json::Value;

use crate::config::Config;
use crate::config::ipam::{IpamType, check_plugin};

/// Reads a config of type `sriov` as ADD would, and gives its warnings. `has_resource` says whether
/// multus will add a device to it.
pub fn validate_config(config: Value, has_resource: bool) -> Result<Vec<String>, Error> {
    let request = Request::from_config(config)?;
    let config = Config::read(&request)?;
    let takes_device = request.config["capabilities"]["deviceID"] == true;
    if config.selector.is_none() && !has_resource && !takes_device {
        return Err(config.no_device().into());
    }
    let mut warnings: Vec<_> = config.near_misses.iter().map(ToString::to_string).collect();
    match IpamType::read(&request)? {
        IpamType::None => {}
        IpamType::Builtin => warnings.extend(Pool::validate(&request)?),
        IpamType::External(plugin) if plugin == ferrule_whereabouts::TYPE => {
            warnings.extend(
                ferrule_whereabouts::validate_config(&request)
                    .map_err(|error| error.context("ipam"))?,
            );
        }
        IpamType::External(plugin) => check_plugin(&plugin, &[])?,
    }
    Ok(warnings)
}
