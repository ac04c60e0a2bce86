//! Where addresses come from: a pool in this process, or another plugin.

pub(crate) mod builtin;
pub(crate) mod external;

use ferrule_cni::{Request, find_plugin};
use ferrule_ipam::Pool;

use crate::config::ipam::{IpamType, check_plugin};
use crate::context::Context;
use crate::error::Result;

/// A network's IPAM, checked and ready to lease from.
pub(crate) enum Ipam {
    None,
    Builtin(Box<Pool>),
    External(String),
}

impl Ipam {
    /// Finds every fault that can be found before anything is changed.
    pub(crate) fn read(cx: &Context, request: &Request) -> Result<Self> {
        match IpamType::read(request)? {
            IpamType::None => Ok(Self::None),
            IpamType::Builtin => {
                let pool = Pool::new(request, &cx.store.node_name_file())?;
                pool.warnings().iter().for_each(|warning| cx.log.config_warning(warning));
                Ok(Self::Builtin(Box::new(pool)))
            }
            IpamType::External(plugin) => {
                check_plugin(&plugin, &request.path)?;
                find_plugin(&plugin, &request.path).map_err(|error| error.context("ipam"))?;
                Ok(Self::External(plugin))
            }
        }
    }
}
