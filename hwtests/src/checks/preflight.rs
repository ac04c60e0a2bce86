//! Whether the other checks' results can be laid at the card's door.

use anyhow::anyhow;
use ferrule_pci::Sysfs;

use crate::trial::{Kind, Step, Trial};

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
        t.note("IOMMU", "off, so the checks of vfio are skipped");
    }

    if let Some(pcie) = card.function.pcie_link()? {
        let (now, best) = ((pcie.width, pcie.speed), (pcie.max_width, pcie.max_speed));
        let short = if now == best { "" } else { "; the slot may limit its rates" };
        t.note(
            "PCIe link",
            format!("x{} at {}, of x{} at {}{short}", now.0, now.1, best.0, best.1),
        );
    }

    t.note("link", card.speed().map_or("no speed known".into(), |speed| format!("{speed} Mbit/s")));
    t.peer_for("the cable")?;
    let mut lost = Vec::new();
    for crossing in t.crossings() {
        let (claim, observed) = (format!("the rig carries {crossing}"), &crossing.observed);
        if crossing.carried {
            t.expect(claim, true, observed);
        } else if crossing.kind == Kind::Qinq {
            // Many a sound PF has no use for it. `qinq` ends in an error if it needs it.
            t.left_out(crossing, format!("the rig or the PF does not carry it: {observed}"));
        } else {
            t.note(format!("the rig loses {crossing}"), observed);
            lost.push(crossing.to_string());
        }
    }
    match lost.is_empty() {
        true => Ok(()),
        false => Err(anyhow!("the rig does not carry {}", lost.join(", ")).into()),
    }
}
