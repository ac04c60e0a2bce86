//! The devices that a policy keeps from the pools.

use std::collections::BTreeSet;

use ferrule_pci::PciAddress;

use crate::device::{Device, Kind};

#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// The PFs that have VFs, or are to get some.
    pub parents: BTreeSet<PciAddress>,
    /// The PFs all of whose VFs must be withdrawn.
    pub pfs: BTreeSet<PciAddress>,
    /// The single VFs that must be.
    pub vfs: BTreeSet<String>,
    /// The VFs that their own pod has changed. They stay listed until that pod is gone.
    pub drifted: BTreeSet<String>,
}

impl Changes {
    pub(crate) fn withdraws(&self, device: &Device) -> bool {
        let of_pf = device.kind == Kind::Net && self.pfs.contains(&device.pf_address());
        of_pf || self.vfs.contains(&device.id)
    }
}
