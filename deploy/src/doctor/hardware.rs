//! The IOMMU, the VFs, their drivers, and the policies that make them.

use std::path::Path;

use anyhow::Result;
use ferrule_device_plugin::{Unapplied, unapplied_policies};
use ferrule_pci::{Function, Sysfs};

use super::report::{Finding, Findings};

const NETWORK_CLASS: u8 = 0x02;

pub(super) fn iommu(sysfs: &Sysfs) -> Findings {
    let fix = "turn on VT-d, AMD-Vi or the SMMU in the firmware; Intel also needs intel_iommu=on \
               on the kernel's command line";
    if !sysfs.has_iommu()? {
        let message = "no IOMMU is on: kernel VFs work, but vfio-pci cannot isolate a device";
        return Ok(vec![Finding::warning(message, fix)]);
    }
    let mut findings = Vec::new();
    for vf in all_vfs(sysfs)? {
        if vf.iommu_group()?.is_some_and(|group| group.no_iommu) {
            let message = format!(
                "VF {} is in vfio's no-IOMMU mode: its pod can reach all memory",
                vf.address()
            );
            findings.push(Finding::warning(message, fix));
        }
    }
    Ok(findings)
}

pub(super) fn vfs(sysfs: &Sysfs) -> Findings {
    let mut idle = Vec::new();
    for function in sysfs.functions()? {
        // A spare port is normal once another has VFs.
        if function.class()? == NETWORK_CLASS && function.total_vfs()? > 0 {
            if function.num_vfs()? > 0 {
                return Ok(Vec::new());
            }
            idle.push(function.uplink()?.unwrap_or_else(|| function.address().to_string()));
        }
    }
    Ok(vec![if idle.is_empty() {
        let fix = "if the node has such a card, load its driver and turn SR-IOV on in the firmware";
        Finding::warning("no port offers SR-IOV", fix)
    } else {
        let fix = "add a policy to the chart's values, or write a count to the port's sriov_numvfs";
        Finding::warning(format!("no VF is enabled on {}", idle.join(", ")), fix)
    }])
}

pub(super) fn drivers(sysfs: &Sysfs) -> Findings {
    let mut findings = Vec::new();
    for vf in all_vfs(sysfs)? {
        if vf.driver()?.is_none() {
            let address = vf.address();
            findings.push(Finding::problem(
                format!("VF {address} has no driver, so no pool offers it"),
                format!("load its driver, then: echo {address} >/sys/bus/pci/drivers_probe"),
            ));
        }
    }
    Ok(findings)
}

pub(super) fn policies(device_info_dir: &Path) -> Findings {
    let finding = |Unapplied { has_failed, message, fix, .. }| match has_failed {
        true => Finding::problem(message, fix),
        false => Finding::warning(message, fix),
    };
    Ok(unapplied_policies(device_info_dir)?.into_iter().map(finding).collect())
}

/// The VFs of network cards.
pub(super) fn all_vfs(sysfs: &Sysfs) -> Result<Vec<Function>> {
    let mut vfs = Vec::new();
    for function in sysfs.functions()? {
        if function.pf()?.is_some() && function.class()? == NETWORK_CLASS {
            vfs.push(function);
        }
    }
    Ok(vfs)
}
