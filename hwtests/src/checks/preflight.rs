//! Whether the other checks' results can be laid at the card's door.

use ferrule_pci::Sysfs;

use crate::trial::{Step, Trial};

pub(super) fn preflight(t: &Trial) -> Step {
    let card = t.card;
    let vfs = card.function.vfs()?;
    let on_host = card.vf_links()?.iter().filter(|(_, link)| link.is_some()).count();
    t.expect(
        "each VF has an interface",
        on_host == vfs.len(),
        format!("{on_host} of {}", vfs.len()),
    );

    if Sysfs::default().has_iommu()? {
        let mut groups = Vec::new();
        for function in vfs.iter().chain([&card.function]) {
            groups.extend(function.iommu_group()?.map(|group| group.number));
        }
        groups.sort_unstable();
        groups.dedup();
        t.note("IOMMU", format!("on; the PF and {} VFs are in {} groups", vfs.len(), groups.len()));
    } else {
        t.note("IOMMU", "off, so vfio is not tested");
    }

    if let Some(pcie) = card.function.pcie_link()? {
        let (now, best) = ((pcie.width, pcie.speed), (pcie.max_width, pcie.max_speed));
        let short = if now == best { "" } else { "; the slot may limit its rates" };
        t.note(
            "PCIe link",
            format!("x{} at {}, of x{} at {}{short}", now.0, now.1, best.0, best.1),
        );
    }

    if t.peer_for("the cable")?.is_some() {
        t.expect("the peer is on the PF's cable", true, "a marked frame from the PF reached it");
    }
    t.note("link", card.speed().map_or("no speed known".into(), |speed| format!("{speed} Mbit/s")));
    Ok(())
}
