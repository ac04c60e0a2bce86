//! Describes the rig for the head of a report.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use ferrule_pci::Function;
use pci_ids::{Device, FromId, Vendor};

use super::card::Card;
use super::identity;
use super::peer::Peer;
use crate::report::{Inventory, Platform};

pub(crate) fn inventory(
    card: &Card,
    peer: Option<&Peer>,
    stated: Option<Platform>,
    binaries: BTreeMap<String, String>,
) -> Result<Inventory> {
    let Card { host, function, name, .. } = card;
    let (driver, vf) = (host.driver_info(name)?, card.vf(0)?);
    let cpuinfo = text("/proc/cpuinfo");
    let cpu = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let dmi = |files: [&str; 2]| {
        known(files.map(|file| text(&format!("/sys/class/dmi/id/{file}"))).join(" ").trim())
    };
    let server = dmi(["sys_vendor", "product_name"]);
    let is_virtual = cpuinfo.contains(" hypervisor") || server.contains("QEMU");
    let (platform, basis) = match stated {
        Some(platform) => (platform, "stated by the operator"),
        None if is_virtual => (Platform::Emulated, "a virtual machine was detected"),
        None => (Platform::Hardware, "no virtual machine was detected"),
    };
    let hex = |(vendor, device): (u16, u16)| format!("{vendor:04x}:{device:04x}");
    let (part_number, serial_number) = identity::read(function.address());
    Ok(Inventory {
        platform,
        platform_basis: basis.into(),
        card: card_name(ids(function)?),
        part_number,
        serial_number,
        pf_id: hex(ids(function)?),
        subsystem_id: hex(function.subsystem_ids()?),
        vf_id: hex(ids(&vf)?),
        port: format!("{name} at {}", function.address()),
        driver: format!("{} {}", driver.driver, driver.version),
        vf_driver: known(&vf.driver()?.unwrap_or_default()),
        firmware: known(&driver.firmware),
        vfs: function.num_vfs()?,
        total_vfs: function.total_vfs()?,
        speed: card.speed(),
        peer: peer.map(|peer| peer.description.clone()),
        peer_host: peer.and_then(|peer| peer.host.clone()),
        host: Some(host_name()),
        server,
        bios: dmi(["bios_version", "bios_date"]),
        cpu: known(cpu.unwrap_or_default().1),
        kernel: known(&text("/proc/sys/kernel/osrelease")),
        kernel_command_line: text("/proc/cmdline"),
        binaries,
    })
}

impl Card {
    /// In Mbit/s. A port with no link has none.
    pub(crate) fn speed(&self) -> Option<u32> {
        text(&format!("/sys/class/net/{}/speed", self.name)).parse().ok()
    }
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn ids(function: &Function) -> Result<(u16, u16)> {
    Ok((function.vendor_id()?, function.device_id()?))
}

fn card_name((vendor, device): (u16, u16)) -> String {
    let maker = Vendor::from_id(vendor).map_or(format!("Vendor {vendor:04x}"), |v| v.name().into());
    let model = Device::from_vid_pid(vendor, device);
    format!("{maker} {}", model.map_or(format!("device {device:04x}"), |d| d.name().into()))
}

/// A kernel file's text, or nothing: no line of a description is worth failing a run for.
pub(super) fn text(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim().into()
}

fn known(text: &str) -> String {
    if text.is_empty() { "unknown" } else { text }.into()
}

#[cfg(test)]
mod tests {
    use super::card_name;

    #[test]
    fn a_card_that_the_database_lacks_is_named_by_number() {
        assert_eq!(
            card_name((0x8086, 0x10c9)),
            "Intel Corporation 82576 Gigabit Network Connection"
        );
        assert_eq!(card_name((0x8086, 0xfffd)), "Intel Corporation device fffd");
    }
}
