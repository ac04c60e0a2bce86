//! Flattens the `pci-ids` database into text, one `vendor[:device] name` on each line.
//!
//! The crate's own tables hold some 100,000 pointers. Linked in, they would be relocated at every
//! start and stay resident, for names that only a dry run prints.

use std::fmt::Write;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut names = String::new();
    for vendor in pci_ids::Vendors::iter() {
        writeln!(names, "{:04x} {}", vendor.id(), vendor.name())?;
        for device in vendor.devices() {
            writeln!(names, "{:04x}:{:04x} {}", vendor.id(), device.id(), device.name())?;
        }
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("pci-names.txt"), names)?)
}
