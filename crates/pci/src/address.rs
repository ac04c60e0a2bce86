use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The address of a PCI function. It prints as the kernel writes it: `0000:03:02.0`.
///
/// Parsing also takes upper case, surrounding space and `lspci`'s form with no domain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    // Wider than the specification's 16 bits: Intel VMD domains start at 0x10000.
    domain: u32,
    bus: u8,
    device: u8,
    function: u8,
}

/// Text that is not a PCI address.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a PCI address such as 0000:03:02.0")]
pub struct InvalidAddress(String);

impl PciAddress {
    fn parse(text: &str) -> Option<Self> {
        let (rest, function) = text.rsplit_once('.')?;
        let (rest, device) = rest.rsplit_once(':')?;
        let (domain, bus) = rest.split_once(':').unwrap_or(("0000", rest));
        Some(Self {
            domain: hex(domain, 4..=8)?,
            bus: hex(bus, 2..=2)?.try_into().ok()?,
            device: hex(device, 2..=2).filter(|&device| device < 32)?.try_into().ok()?,
            function: hex(function, 1..=1).filter(|&function| function < 8)?.try_into().ok()?,
        })
    }
}

fn hex(text: &str, digits: std::ops::RangeInclusive<usize>) -> Option<u32> {
    // `from_str_radix` alone would take a sign.
    let plain = digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    u32::from_str_radix(text, 16).ok().filter(|_| plain)
}

impl FromStr for PciAddress {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        Self::parse(text.trim()).ok_or_else(|| InvalidAddress(text.chars().take(64).collect()))
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        f.pad(&format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"))
    }
}

impl fmt::Debug for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for PciAddress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PciAddress {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn common_spellings_become_the_kernels() {
        for (text, expected) in [
            ("0000:3b:02.0", "0000:3b:02.0"),
            ("3B:0A.7", "0000:3b:0a.7"),
            (" 0001:00:1f.1\n", "0001:00:1f.1"),
            ("10000:01:00.0", "10000:01:00.0"),
        ] {
            assert_eq!(text.parse::<PciAddress>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "eth0", "03:02", "03:20.0", "03:02.8", "+3:02.0", "../0000:03:02.0"] {
            assert_eq!(text.parse::<PciAddress>(), Err(InvalidAddress(text.into())));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_mutated_address_is_refused_or_keeps_its_meaning(
            edits in vec((0..12usize, select(Vec::from_iter("019afAFg:./+é".chars()))), 0..3),
        ) {
            let mut text: Vec<char> = "0000:3b:02.1".chars().collect();
            edits.into_iter().for_each(|(at, letter)| text[at] = letter);
            let text = String::from_iter(text);
            if let Ok(address) = text.parse::<PciAddress>() {
                prop_assert_eq!(address.to_string(), text.to_lowercase());
            }
        }
    }
}
