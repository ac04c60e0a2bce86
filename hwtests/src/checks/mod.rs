//! The checks. To add one, write a function over a [`Trial`] and give it a row in [`CHECKS`].

mod cleanup;
mod filtering;
mod kernel_log;
mod link;
mod load;
mod pools;
mod preflight;
mod reset;
mod selection;
mod tagging;
mod traffic;

use std::fmt;

use Need::{Disruption, Peer, Sriov, Sriovdp, Vfs};
use ferrule_cni::Mac;
pub(crate) use selection::{claimed, select};

use crate::trial::{Step, Stop, Trial};

/// The VLAN that tests put a pod on, and one that it must stay out of.
const VLAN: u16 = 100;
const OTHER_VLAN: u16 = 200;
/// Locally administered, so that no card has them.
const MAC: Mac = Mac([0x02, 0x68, 0x77, 0, 0, 0x0a]);
const OTHER_MAC: Mac = Mac([0x02, 0x68, 0x77, 0, 0, 0x0b]);

/// In the order that they run: those that disturb the card last. Ids are stable.
#[rustfmt::skip]
pub(crate) static CHECKS: &[Check] = &[
    check("rig", "preflight", preflight::preflight, &[], "The rig is fit: IOMMU, PCIe link, carrier and cable"),

    check("pools", "discovery", pools::discovery, &[Sriovdp, Vfs(2)], "Selectors, counts and NUMA nodes reach the kubelet"),
    check("pools", "allocate", pools::allocate, &[Sriovdp, Vfs(2)], "Variables, device nodes and CDI specs are usable"),

    check("traffic", "basic-traffic", traffic::basic, &[Sriov, Peer], "IPv4 and IPv6 pass both ways"),
    check("traffic", "vf-to-vf", traffic::vf_to_vf, &[Sriov, Vfs(2)], "VFs reach each other inside the card"),
    check("traffic", "announce", traffic::announce, &[Sriov, Peer, Vfs(2)], "Neighbours learn that an address has moved"),
    check("traffic", "counters", traffic::counters, &[Sriov, Peer], "The PF's statistics of a VF match its traffic"),

    setting("filtering", "mac", filtering::mac, &[Sriov, Peer], "The requested MAC is used, and no other is received"),
    setting("filtering", "mac-zero-swap", filtering::mac_zero_swap, &[Sriov, Vfs(2)], "Two VFs can swap MACs, and zero clears one"),
    setting("filtering", "spoofchk", filtering::spoofchk, &[Sriov, Peer], "A forged source is dropped only with spoofchk on").provoking(),
    setting("filtering", "trust-mac", filtering::trust_mac, &[Sriov, Peer], "Only a trusted VF can change its MAC").provoking(),
    setting("filtering", "promiscuous", filtering::promiscuous, &[Sriov, Peer], "Only a trusted VF sees others' unicast").provoking(),
    setting("filtering", "multicast", filtering::multicast, &[Sriov, Peer], "Joins, all-multicast and IPv6 neighbour discovery work"),

    setting("tagging", "vlan", tagging::vlan, &[Sriov, Peer], "The port VLAN is added and stripped"),
    setting("tagging", "vlan-isolation", tagging::isolation, &[Sriov, Peer, Vfs(3)], "Other VLANs stay out, both ways").provoking(),
    setting("tagging", "vlan-qos", tagging::qos, &[Sriov, Peer], "The tag has the requested priority"),
    setting("tagging", "qinq", tagging::qinq, &[Sriov, Peer], "An 802.1ad tag goes outside the pod's own"),
    setting("tagging", "guest-vlan", tagging::guest, &[Sriov, Peer], "With no port VLAN, a pod can tag for itself").provoking(),

    check("cleanup", "restore", cleanup::restore, &[Sriov], "DEL returns the VF as it was"),
    check("cleanup", "rollback", cleanup::rollback, &[Sriov, Vfs(2)], "A failed ADD leaves nothing behind").provoking(),
    check("cleanup", "crash-cleanup", cleanup::crash, &[Sriov, Vfs(2)], "Lost namespaces, kills and late DELs do no harm"),
    check("cleanup", "vfio-settings", cleanup::vfio, &[Sriov], "A vfio VF gets its PF-side settings and loses them again"),

    check("load", "parallel-add", load::parallel_add, &[Sriov], "All VFs attach at once"),
    check("load", "bystander", load::bystander, &[Sriov, Peer, Vfs(2)], "Churn on other VFs costs a pod no frame"),
    check("load", "churn-soak", load::churn_soak, &[Sriov], "Nothing drifts over many cycles"),

    setting("link", "link-state", link::link_state, &[Sriov, Peer, Vfs(2)], "auto, enable and disable govern carrier and frames"),
    setting("link", "max-rate", link::max_rate, &[Sriov, Peer], "A rate cap holds on the wire"),
    setting("link", "mtu", link::mtu, &[Sriov, Peer], "Full-size frames pass and larger ones do not"),

    check("reset", "pf-flap-reset", reset::pf_flap, &[Disruption, Sriov, Peer], "A pod recovers from the PF going down, and health is truthful").provoking(),
    check("reset", "vf-table", reset::vf_table, &[], "Every VF can be read at the highest count"),
    check("reset", "vf-create", reset::vf_create, &[Disruption], "VF counts of 0, 1, the highest and 0 work"),

    check("log", "kernel-log", kernel_log::kernel_log, &[], "The kernel logged no warning, PCIe error or malicious-driver event"),
];

pub(crate) struct Check {
    pub group: &'static str,
    pub id: &'static str,
    pub run: fn(&Trial) -> Step,
    /// Without these it is skipped.
    pub needs: &'static [Need],
    pub proves: &'static str,
    /// Whether it is about a setting, and so passes only if that is seen to be enforced.
    pub is_setting: bool,
    /// Whether it does what a driver should refuse, and may complain of.
    provokes: bool,
}

/// Something that a rig may lack.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Need {
    Sriov,
    Sriovdp,
    Peer,
    Vfs(u32),
    Disruption,
}

const fn check(
    group: &'static str,
    id: &'static str,
    run: fn(&Trial) -> Step,
    needs: &'static [Need],
    proves: &'static str,
) -> Check {
    Check { group, id, run, needs, proves, is_setting: false, provokes: false }
}

const fn setting(
    group: &'static str,
    id: &'static str,
    run: fn(&Trial) -> Step,
    needs: &'static [Need],
    proves: &'static str,
) -> Check {
    Check { is_setting: true, ..check(group, id, run, needs, proves) }
}

impl Check {
    const fn provoking(self) -> Self {
        Self { provokes: true, ..self }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Sriov => f.write_str("sriov"),
            Sriovdp => f.write_str("sriovdp"),
            Peer => f.write_str("peer"),
            Vfs(count) => write!(f, "{count} VFs"),
            Disruption => f.write_str("--disruptive"),
        }
    }
}

/// Hands a VF to vfio-pci, until the rig's reset.
fn bind_vfio(t: &Trial, vf: u32) -> Step {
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
fn drop_carrier(t: &Trial) -> Step<bool> {
    t.peer()?.change(ferrule_link::LinkChange::new().up(false))?;
    t.within(t.options.reaction(), || Ok(!t.card.link()?.carrier))
}
