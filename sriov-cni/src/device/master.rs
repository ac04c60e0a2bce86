//! The 2018 dialect's `master`: a PF from whose VFs this plugin chooses, with no device plugin.

use ferrule_link::Link;
use ferrule_pci::{Function, PciAddress, device_info};

use crate::context::Context;
use crate::device::eligibility::INSPECT;
use crate::error::{Error, Result, Step, found};

/// The VFs that a config with `master` can ask for.
pub(crate) struct Master<'a> {
    name: &'a str,
    vfs: Vec<Function>,
    /// What the device plugin offers. The kubelet may give one of those away at any moment.
    pooled: Vec<PciAddress>,
}

impl<'a> Master<'a> {
    pub(crate) fn read(cx: &Context, name: &'a str) -> Result<Self> {
        let vfs = vfs_of(cx, name)?;
        let files = device_info::plugin_files(&cx.sriov.device_info_dir);
        let files = files.step("list the device plugin's VFs")?;
        Ok(Self { name, vfs, pooled: files.iter().map(|&(address, _)| address).collect() })
    }

    /// The VF that a config asks for by its number.
    pub(crate) fn vf(&self, number: u32) -> Result<&Function> {
        let Self { name, vfs, .. } = self;
        match vfs.get(number as usize) {
            None => Err(Error::Config(format!(
                "master {name} has no VF {number}: it has {}",
                vfs.len()
            ))),
            Some(vf) if self.is_pooled(vf) => Err(Error::Config(format!(
                "VF {number} of {name} is in a device plugin's pool; request it as a resource, or choose another"
            ))),
            Some(vf) => Ok(vf),
        }
    }

    /// The VFs worth trying for a config that takes any: in no pool, with one netdev on the host.
    pub(crate) fn candidates(&self) -> impl Iterator<Item = Result<&Function>> {
        let unpooled = self.vfs.iter().filter(|vf| !self.is_pooled(vf));
        unpooled.filter_map(|vf| match vf.netdevs().step(INSPECT) {
            Ok(netdevs) => (netdevs.len() == 1).then_some(Ok(vf)),
            Err(error) => Some(Err(error)),
        })
    }

    /// For when no candidate will do.
    pub(crate) fn exhausted(&self) -> Error {
        let (name, all) = (self.name, self.vfs.len());
        let pooled = self.vfs.iter().filter(|vf| self.is_pooled(vf)).count();
        Error::NotYet(format!(
            "master {name} has no free VF: of its {all}, {pooled} are in a device plugin's pools and the rest are in use"
        ))
    }

    fn is_pooled(&self, vf: &Function) -> bool {
        self.pooled.contains(&vf.address())
    }
}

/// The VFs of `master`, each at the position of its number.
pub(crate) fn vfs_of(cx: &Context, master: &str) -> Result<Vec<Function>> {
    let link = link(cx, master)?.ok_or_else(|| missing(master))?;
    let vfs = match cx.sriov.sysfs.function_of_netdev(&link.name).step(INSPECT)? {
        Some(pf) => pf.vfs().step(INSPECT)?,
        None => Vec::new(),
    };
    if vfs.is_empty() {
        return Err(Error::Config(format!(
            "master {master} has no VFs; make some, or set \"pfOnly\" to move the link itself"
        )));
    }
    Ok(vfs)
}

/// The link `master`, if it is on the host.
pub(crate) fn link(cx: &Context, master: &str) -> Result<Option<Link>> {
    found(cx.host.link_by_name(master)).step(format_args!("find master {master:?}"))
}

pub(crate) fn missing(master: &str) -> Error {
    Error::Config(format!("master {master:?} does not exist on this node"))
}
