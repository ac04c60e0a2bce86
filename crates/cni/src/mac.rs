//! Ethernet addresses.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;
use crate::names::text_type;

/// An Ethernet address. Reads `aa:bb:..`, `AA-BB-..`, `aabb.ccdd.eeff` and bare digits; writes the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    /// All zeros, which for a VF means that none is set.
    pub fn is_zero(self) -> bool {
        self.0 == [0; 6]
    }

    /// A group address, which no interface can have.
    pub fn is_multicast(self) -> bool {
        self.0[0] & 1 == 1
    }
}

impl FromStr for Mac {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let bare = text.trim();
        let grouped = |(separator, width)| bare.split(separator).all(|group| group.len() == width);
        let digits = bare.replace([':', '-', '.'], "");
        let well_formed = [(':', 2), ('-', 2), ('.', 4), (':', 12)].into_iter().any(grouped)
            && digits.len() == 12
            && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        match u64::from_str_radix(&digits, 16).map(u64::to_be_bytes) {
            Ok([_, _, octets @ ..]) if well_formed => Ok(Self(octets)),
            _ => Err(Invalid::new(
                "MAC address",
                text,
                "write six octets, such as 02:00:00:ab:cd:ef",
            )),
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

text_type!(Mac);
