//! Building numbered frames, and reading those that arrive.

use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use ferrule_cni::Mac;

pub(crate) const BROADCAST: Mac = Mac([0xff; 6]);

/// How the suite's own addresses begin. They are locally administered, so that no card has them.
const OWN_PREFIX: [u8; 3] = [0x02, 0x68, 0x77];

/// IEEE 802's EtherType for local experiments, which no host answers.
const EXPERIMENTAL: u16 = 0x88b5;
const ARP: u16 = 0x0806;
const IPV6: u16 = 0x86dd;
const MAGIC: &[u8; 8] = b"hwtests\0";
/// The shortest payload that Ethernet does not pad.
const MIN_PAYLOAD: usize = 46;

pub(crate) const fn own_mac(number: u32) -> Mac {
    let ([a, b, c], [_, d, e, f]) = (OWN_PREFIX, number.to_be_bytes());
    Mac([a, b, c, d, e, f])
}

pub(crate) fn is_own_mac(mac: Mac) -> bool {
    mac.0.starts_with(&OWN_PREFIX)
}

/// A VLAN tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tag {
    pub ether_type: u16,
    pub priority: u8,
    pub id: u16,
}

impl Tag {
    const CUSTOMER: u16 = 0x8100;
    const SERVICE: u16 = 0x88a8;

    /// An 802.1Q tag.
    pub(crate) const fn customer(id: u16) -> Self {
        Self { ether_type: Self::CUSTOMER, priority: 0, id }
    }

    /// An 802.1ad tag.
    pub(crate) const fn service(id: u16) -> Self {
        Self { ether_type: Self::SERVICE, priority: 0, id }
    }

    fn bytes(self) -> impl Iterator<Item = u8> {
        let control = u16::from(self.priority) << 13 | self.id;
        [self.ether_type, control].into_iter().flat_map(u16::to_be_bytes)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x} VLAN {} priority {}", self.ether_type, self.id, self.priority)
    }
}

/// What tells a test frame from all others: the series that it is of, and its number in that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub series: u32,
    pub number: u32,
}

impl Mark {
    pub(crate) fn bytes(self) -> Vec<u8> {
        [&MAGIC[..], &self.series.to_be_bytes(), &self.number.to_be_bytes()].concat()
    }

    /// Finds one at any depth of headers.
    pub(crate) fn find(bytes: &[u8]) -> Option<Self> {
        let start = bytes.windows(MAGIC.len()).position(|window| window == MAGIC)? + MAGIC.len();
        let word = |at| array(bytes, at).map(u32::from_be_bytes);
        Some(Self { series: word(start)?, number: word(start + 4)? })
    }
}

/// The pattern of a series of frames.
#[derive(Debug, Clone)]
pub(crate) struct Frame {
    pub destination: Mac,
    pub source: Mac,
    /// Outermost first.
    pub tags: Vec<Tag>,
    /// The bytes that count against the MTU.
    pub payload: usize,
}

impl Frame {
    pub(crate) fn new(source: Mac, destination: Mac) -> Self {
        Self { destination, source, tags: Vec::new(), payload: MIN_PAYLOAD }
    }

    pub(crate) fn bytes(&self, mark: Mark) -> Vec<u8> {
        let mut bytes = [self.destination.0, self.source.0].concat();
        bytes.extend(self.tags.iter().flat_map(|tag| tag.bytes()));
        bytes.extend(EXPERIMENTAL.to_be_bytes());
        let length = bytes.len() + self.payload;
        bytes.extend(mark.bytes());
        bytes.resize(length, 0);
        bytes
    }
}

/// A frame as it was on the link, with any tag that the kernel took off put back.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Packet {
    /// Since the Unix epoch.
    pub time: Duration,
    /// Its first bytes.
    pub bytes: Vec<u8>,
    /// Its whole length.
    pub length: usize,
}

impl Packet {
    /// How much of a frame is kept: all its headers, and its mark.
    pub(crate) const SNAP_LENGTH: usize = 256;

    /// A frame that is being sent.
    pub(crate) fn now(mut bytes: Vec<u8>) -> Self {
        let length = bytes.len();
        bytes.truncate(Self::SNAP_LENGTH);
        Self { time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), bytes, length }
    }

    /// An age means the same in another server, whatever its clock says.
    pub(crate) fn swap_times_and_ages(mut packets: Vec<Self>) -> Vec<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        packets.iter_mut().for_each(|packet| packet.time = now.saturating_sub(packet.time));
        packets
    }

    pub(crate) fn mark(&self) -> Option<Mark> {
        Mark::find(&self.bytes)
    }

    pub(crate) fn source(&self) -> Mac {
        Mac(array(&self.bytes, 6).unwrap_or_default())
    }

    /// Outermost first.
    pub(crate) fn tags(&self) -> Vec<Tag> {
        let words = self.bytes.get(12..).unwrap_or_default().as_chunks().0;
        let tag = |&[a, b, c, d]: &[u8; 4]| {
            let (ether_type, id) = (u16::from_be_bytes([a, b]), u16::from_be_bytes([c & 0x0f, d]));
            let is_tag = matches!(ether_type, Tag::CUSTOMER | Tag::SERVICE);
            is_tag.then_some(Tag { ether_type, priority: c >> 5, id })
        };
        words.iter().map_while(tag).collect()
    }

    /// The address that this announces, if it is a gratuitous ARP (RFC 5227) or a neighbour
    /// advertisement that overrides caches (RFC 4861, 7.2.6).
    pub(crate) fn announced(&self) -> Option<IpAddr> {
        const ICMPV6: u8 = 58;
        const ADVERTISEMENT: u8 = 136;
        const SOLICITED: u8 = 0x40;
        const OVERRIDE: u8 = 0x20;
        let start = 12 + 4 * self.tags().len();
        let body = self.bytes.get(start + 2..)?;
        match u16::from_be_bytes(array(&self.bytes, start)?) {
            ARP => {
                let (sender, target) = (array::<4>(body, 14)?, array::<4>(body, 24)?);
                (sender == target).then(|| sender.into())
            }
            IPV6 => {
                let target = array::<16>(body, 48)?;
                let kind = (body[6], body[40], body[44] & (SOLICITED | OVERRIDE));
                (kind == (ICMPV6, ADVERTISEMENT, OVERRIDE)).then(|| target.into())
            }
            _ => None,
        }
    }
}

pub(super) fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_double_tagged_frame_has_the_standards_layout() {
        let mut frame = Frame::new(Mac([2, 0, 0, 0, 0, 1]), BROADCAST);
        frame.tags = vec![Tag { priority: 5, ..Tag::service(100) }, Tag::customer(4094)];
        let bytes = frame.bytes(Mark { series: 1, number: 2 });
        assert_eq!(bytes[12..22], [0x88, 0xa8, 0xa0, 100, 0x81, 0, 0x0f, 0xfe, 0x88, 0xb5]);
        assert_eq!(bytes.len(), 68);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_frame_reads_back_and_any_damage_is_survived(
            source: [u8; 6],
            payload in MIN_PAYLOAD..9000,
            tags in vec((0..8_u8, 0..4096_u16), 0..3),
            (series, number) in any::<(u32, u32)>(),
            (ether_type, length) in (prop_oneof![Just(ARP), Just(IPV6)], 0..30_usize),
        ) {
            let mut frame = Frame::new(Mac(source), BROADCAST);
            frame.payload = payload;
            frame.tags = tags.iter().map(|&(priority, id)| Tag { priority, ..Tag::customer(id) }).collect();
            let mark = Mark { series, number };
            let mut packet = Packet::now(frame.bytes(mark));
            prop_assert_eq!((packet.mark(), packet.source()), (Some(mark), frame.source));
            prop_assert_eq!((packet.tags(), packet.announced()), (frame.tags, None));

            packet.bytes[12..14].copy_from_slice(&ether_type.to_be_bytes());
            packet.bytes.truncate(length);
            prop_assert_eq!((packet.mark(), packet.announced()), (None, None));
        }
    }

    #[test]
    fn only_an_unasked_claim_to_an_address_is_an_announcement() {
        let packet = |ether_type: u16, body: &[u8]| {
            Packet::now([&[0; 12][..], &ether_type.to_be_bytes(), body].concat())
        };
        let arp = |target| [&[0; 14][..], &[10, 0, 0, 1], &[0; 6], &[10, 0, 0, target]].concat();
        assert_eq!(packet(ARP, &arp(1)).announced(), Some([10, 0, 0, 1].into()));
        assert_eq!(packet(ARP, &arp(2)).announced(), None);

        let mut advertisement = [1; 64];
        (advertisement[6], advertisement[40], advertisement[44]) = (58, 136, 0x20);
        assert_eq!(packet(IPV6, &advertisement).announced(), Some([1; 16].into()));
        advertisement[44] = 0x60;
        assert_eq!(packet(IPV6, &advertisement).announced(), None);
    }
}
