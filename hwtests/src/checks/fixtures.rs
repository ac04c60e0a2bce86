//! Values and steps that several checks share.

use std::net::IpAddr;

use ferrule_cni::Mac;

use crate::plugin::Config;
use crate::rig::Snapshot;
pub(super) use crate::trial::{OTHER_VLAN, VLAN};
use crate::trial::{Step, Stop, Trial};
use crate::wire::{Interface, own_mac};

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

/// Expects an ADD on VF 0 to fail for `cause`, and to leave the card as it was and `leases` taken.
pub(super) fn fails_cleanly(t: &Trial, cause: &str, config: &Config, leases: usize) -> Step {
    let mut pod = t.pod(0, config)?;
    let before = Snapshot::take(t.card)?;
    let error = pod.add()?.error();
    let observed = error.as_deref().unwrap_or("it succeeded");
    t.expect(format!("ADD fails on {cause}"), error.is_some(), observed);
    t.unchanged(format!("nothing is left of the ADD with {cause}"), &before, leases)?;
    pod.del(format!("DEL succeeds after {cause}"))
}

/// Those that the kernel has on it, but for IPv6's link-local one.
pub(super) fn usable_addresses(port: &Interface) -> Step<Vec<IpAddr>> {
    let own = port.netlink().addresses()?.into_iter().filter(|it| it.link == port.index());
    let is_link_local = |ip: &IpAddr| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    Ok(own.map(|it| it.address.addr()).filter(|ip| !is_link_local(ip)).collect())
}

pub(super) fn ipv4_address(port: &Interface) -> Step<IpAddr> {
    let found = usable_addresses(port)?.into_iter().find(IpAddr::is_ipv4);
    found.ok_or_else(|| Stop::Fail(format!("{} has no IPv4 address after ADD", port.label)))
}

/// Takes the peer's link down, and says whether the PF noticed. Behind a switch it does not.
pub(super) fn drop_carrier(t: &Trial) -> Step<bool> {
    t.peer()?.set_up(false)?;
    t.within(t.options.reaction(), || Ok(!t.card.link()?.carrier))
}
