//! The port under test.

use anyhow::{Context, Result, bail, ensure};
use ferrule_host::{UDEV_TIMEOUT, awaits_udev};
use ferrule_link::{Link, Netlink, Vf, VfSetting};
use ferrule_pci::{Function, PciAddress, Sysfs};

use crate::wait::poll;

/// A PF, as netlink and sysfs know it.
pub(crate) struct Card {
    pub host: Netlink,
    pub function: Function,
    pub name: String,
    pub index: u32,
}

impl Card {
    pub(super) fn named(name: &str) -> Result<Self> {
        let host = Netlink::open()?;
        let Link { name, index, .. } = find(&host, name)?;
        let function = Sysfs::default().function_of_netdev(&name)?;
        let function = function.with_context(|| format!("{name} is not a PCI device"))?;
        Ok(Self { host, function, name, index })
    }

    pub(super) fn at(address: PciAddress) -> Result<Self> {
        let name = Sysfs::default().function(address)?.uplink()?;
        Self::named(&name.with_context(|| format!("{address} has no interface"))?)
    }

    pub(super) fn host_link(&self, name: &str) -> Result<Link> {
        find(&self.host, name)
    }

    pub(crate) fn link(&self) -> Result<Link> {
        Ok(self.host.link(self.index)?)
    }

    pub(crate) fn vf(&self, vf: u32) -> Result<Function> {
        self.function.vf(vf)?.with_context(|| format!("{} has no VF {vf}", self.name))
    }

    /// What the PF holds about a VF.
    pub(crate) fn settings(&self, vf: u32) -> Result<Vf> {
        let found = self.host.vfs(self.index)?.into_iter().find(|entry| entry.index == vf);
        found.with_context(|| format!("the VF table of {} lacks VF {vf}", self.name))
    }

    /// Asks the driver directly, with no plugin between.
    pub(crate) fn set(&self, vf: u32, setting: VfSetting) -> ferrule_link::Result<()> {
        self.host.set_vf(self.index, vf, setting)
    }

    /// The interface of each VF, where it is on the host.
    pub(crate) fn vf_links(&self) -> Result<Vec<(Function, Option<Link>)>> {
        let addressed = |link| (self.host.bus_address(&link), link);
        let mut links: Vec<_> = self.host.links()?.into_iter().map(addressed).collect();
        let with_link = |vf: Function| {
            let address = Some(vf.address().to_string());
            let position = links.iter().position(|(other, _)| *other == address);
            (vf, position.map(|position| links.swap_remove(position).1))
        };
        Ok(self.function.vfs()?.into_iter().map(with_link).collect())
    }

    pub(crate) fn all_vfs_on_host(&self) -> Result<bool> {
        Ok(self.vf_links()?.iter().all(|(_, link)| link.is_some()))
    }

    /// Until it is done with the VFs on the host, udev may give each a name and a MAC of its own.
    pub(crate) fn await_udev(&self) -> Result<()> {
        let has_finished = || {
            // With no link named, this asks only whether udev is busy, which saves reading them all.
            if !awaits_udev(|| None) {
                return Ok(true);
            }
            let mut links = self.vf_links()?.into_iter().filter_map(|(_, link)| link);
            anyhow::Ok(!links.any(|link| awaits_udev(|| Some(link.index))))
        };
        poll(UDEV_TIMEOUT, has_finished).map(drop)
    }

    pub(super) fn ensure_sriov(&self) -> Result<()> {
        let name = &self.name;
        ensure!(self.function.pf()?.is_none(), "{name} is a VF; name its PF");
        ensure!(
            self.function.total_vfs()? > 0,
            "{name} offers no VFs; turn SR-IOV on in the card's firmware and in the BIOS"
        );
        Ok(())
    }
}

pub(super) fn find(host: &Netlink, name: &str) -> Result<Link> {
    match host.link_by_name(name) {
        Err(error) if error.is_missing() => bail!("there is no interface {name:?}; see `ip link`"),
        found => Ok(found?),
    }
}
