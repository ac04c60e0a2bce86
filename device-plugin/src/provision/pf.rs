//! The facts about one PF, as plain data. `card` reads them.

use crate::config::{Driver, Nic};
use crate::device::LinkType;

#[derive(Debug, Clone)]
pub(super) struct Pf {
    pub nic: Nic,
    /// None if it has no netdev on the host.
    pub link: Option<PfLink>,
    pub has_iommu: bool,
    pub has_rdma: bool,
    pub has_subfunctions: bool,
    /// None if its driver has no such mode, or no policy asks for one.
    pub switchdev: Option<bool>,
    pub vfs: Vec<Vf>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct PfLink {
    pub mtu: u32,
    pub max_mtu: Option<u32>,
    pub is_up: bool,
    pub kind: Option<LinkType>,
}

#[derive(Debug, Clone)]
pub(super) struct Vf {
    pub id: String,
    /// None also for a uio driver, and for a kernel driver that has made no netdev yet.
    pub driver: Option<Driver>,
    /// None unless its netdev is on the host.
    pub mtu: Option<u32>,
}

/// What a policy wants of one VF.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Setup {
    pub driver: Driver,
    pub mtu: Option<u32>,
}

impl Pf {
    pub(super) fn name(&self) -> String {
        self.nic.names.first().cloned().unwrap_or_else(|| self.nic.address.to_string())
    }

    pub(super) fn count(&self) -> u32 {
        self.vfs.len().try_into().unwrap_or(u32::MAX)
    }
}

impl Vf {
    /// As far as can be seen.
    pub(super) fn has(&self, setup: Setup) -> bool {
        self.driver == Some(setup.driver) && setup.mtu.zip(self.mtu).is_none_or(|(a, b)| a == b)
    }
}
