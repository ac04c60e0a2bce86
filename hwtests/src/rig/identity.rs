//! The numbers on a card's label, from its vital product data (VPD) and its configuration space.
//!
//! Both are short lists of tagged fields, which no dependency of the workspace reads.

use std::path::Path;

use ferrule_pci::PciAddress;

const MAX_VPD: usize = 32 << 10;
const CONFIG_SPACE: usize = 4096;

/// The part number and the serial number, each if the card tells it.
pub(super) fn read(address: PciAddress) -> (Option<String>, Option<String>) {
    let file = |name: &str, limit| {
        let path = format!("/sys/bus/pci/devices/{address}/{name}");
        ferrule_files::read(Path::new(&path), limit).unwrap_or_default()
    };
    let vpd = file("vpd", MAX_VPD);
    let serial = keyword(&vpd, b"SN").or_else(|| device_serial(&file("config", CONFIG_SPACE)));
    (keyword(&vpd, b"PN"), serial)
}

/// A field of the read-only section.
fn keyword(mut vpd: &[u8], wanted: &[u8; 2]) -> Option<String> {
    const LARGE: u8 = 0x80;
    const READ_ONLY: u8 = 0x90;
    let mut fields = loop {
        // The only small tag is the one that ends the data.
        let (&[tag, low, high], rest) = vpd.split_first_chunk().filter(|(it, _)| it[0] >= LARGE)?;
        let (section, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        if tag == READ_ONLY {
            break section;
        }
        vpd = rest;
    };
    loop {
        let (&[a, b, length], rest) = fields.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(length.into())?;
        if [a, b] == *wanted {
            let text = String::from_utf8_lossy(value);
            return Some(text.trim_matches([' ', '\0']).to_owned()).filter(|it| !it.is_empty());
        }
        fields = rest;
    }
}

/// The Device Serial Number capability, as `lspci` writes it.
fn device_serial(config: &[u8]) -> Option<String> {
    const FIRST: usize = 0x100;
    const SERIAL_NUMBER: u32 = 3;
    let header = |at: usize| config.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
    let next = |&at: &usize| Some((header(at)? >> 20) as usize).filter(|&next| next >= FIRST);
    // A broken card's list may be a ring.
    let mut places = std::iter::successors(Some(FIRST), next).take(CONFIG_SPACE / 4);
    let at = places.find(|&at| header(at).is_some_and(|it| it & 0xffff == SERIAL_NUMBER))?;
    let bytes: [u8; 8] = *config.get(at + 4..)?.first_chunk()?;
    let octets: Vec<_> = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
    (bytes != [0; 8] && bytes != [0xff; 8]).then(|| octets.join("-"))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const VPD: &[u8] = b"\x82\x04\0card\x90\x18\0PN\x06AB-12 EC\x01ASN\x04X9\0\0RV\x01\0\x78";

    fn config() -> Vec<u8> {
        let mut config = vec![0; 0x200];
        config[0x100..0x104].copy_from_slice(&0x1401_0001_u32.to_le_bytes());
        config[0x140..0x14c].copy_from_slice(&[3, 0, 1, 0, 8, 7, 6, 5, 4, 3, 2, 0xa1]);
        config
    }

    #[test]
    fn the_numbers_are_found_behind_other_fields() {
        let found = [b"PN", b"SN", b"V0"].map(|name| keyword(VPD, name));
        assert_eq!(found, [Some("AB-12".into()), Some("X9".into()), None]);
        assert_eq!(device_serial(&config()).unwrap(), "a1-02-03-04-05-06-07-08");
        let mut ring = config();
        ring[0x140..0x144].copy_from_slice(&0x1001_0001_u32.to_le_bytes());
        assert_eq!(device_serial(&ring), None);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn damaged_data_gives_no_more_than_it_holds(damage in vec((0..0x50_usize, any::<u8>()), 0..6), cut in 0..0x50_usize) {
            let (mut vpd, mut config) = (VPD.to_vec(), config());
            for (at, byte) in damage {
                (vpd[at % VPD.len()], config[0x100 + at]) = (byte, byte);
            }
            vpd.truncate(cut);
            config.truncate(0x100 + cut);
            prop_assert!(keyword(&vpd, b"SN").is_none_or(|it| it.chars().count() < vpd.len()));
            prop_assert!(device_serial(&config).is_none_or(|it| it.len() == 23));
        }
    }
}
