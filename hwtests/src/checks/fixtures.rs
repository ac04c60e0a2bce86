//! Values and steps that several checks share.

use ferrule_cni::Mac;

pub(super) use crate::trial::{OTHER_VLAN, VLAN};
use crate::trial::{Step, Stop, Trial};
use crate::wire::own_mac;

pub(super) const MAC: Mac = own_mac(0x0a);
pub(super) const OTHER_MAC: Mac = own_mac(0x0b);

/// Hands a VF to vfio-pci, until the rig's reset.
pub(super) fn bind_vfio(t: &Trial, vf: u32) -> Step {
    let function = t.card.vf(vf)?;
    if function.iommu_group()?.is_none() {
        return Err(Stop::Skip("needs an IOMMU".into()));
    }
    match function.bind("vfio-pci") {
        Err(ferrule_pci::Error::NotBound { .. }) => {
            Err(Stop::Skip("needs `modprobe vfio-pci`".into()))
        }
        bound => Ok(bound?),
    }
}

/// Takes the peer's link down, and says whether the PF noticed. Behind a switch it does not.
pub(super) fn drop_carrier(t: &Trial) -> Step<bool> {
    t.peer()?.set_up(false)?;
    t.within(t.options.reaction(), || Ok(!t.card.link()?.carrier))
}
