//! UDP and TCP frames that no IP stack has made, for the card to finish or to verify.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, bail};
use etherparse::checksum::Sum16BitWords;
use etherparse::{
    IpHeaders, IpNumber, NetSlice, PacketBuilder, PacketBuilderStep, SlicedPacket, TransportSlice,
};

use super::frame::{Frame, Mark, Packet};

/// The payload of each datagram and segment. With its headers it fits in a capture, and its odd
/// length makes a card pad the sum.
pub(crate) const PAYLOAD: u16 = 159;
const HOPS: u8 = 64;
const UDP: Layout = Layout { protocol: IpNumber::UDP, header: 8, sum: 6 };
const TCP: Layout = Layout { protocol: IpNumber::TCP, header: 20, sum: 16 };

/// A transport header's length, and where its checksum is.
struct Layout {
    protocol: IpNumber,
    header: u16,
    sum: u16,
}

/// The ends of some packets.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub frame: &'a Frame,
    pub from: SocketAddr,
    pub to: SocketAddr,
}

/// A frame with an unfinished checksum, behind the `virtio_net_hdr` that tells the kernel so.
pub(crate) struct Unfinished(pub(super) Vec<u8>);

impl Route<'_> {
    pub(crate) fn datagram(&self, mark: Mark) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.ip()?.udp(self.from.port(), self.to.port()).write(&mut bytes, &payload(mark))?;
        Ok(bytes)
    }

    /// The same with a bit of its payload changed after the sum was made.
    pub(crate) fn damaged_datagram(&self, mark: Mark) -> Result<Vec<u8>> {
        let mut bytes = self.datagram(mark)?;
        bytes.last_mut().into_iter().for_each(|byte| *byte ^= 1);
        Ok(bytes)
    }

    /// A datagram whose checksum is left to the card.
    pub(crate) fn unsummed(&self, mark: Mark) -> Result<Unfinished> {
        self.unfinished(self.datagram(mark)?, &UDP, 0)
    }

    /// One TCP packet for the card to cut into a segment for each mark.
    pub(crate) fn uncut(&self, marks: &[Mark]) -> Result<Unfinished> {
        // From linux/virtio_net.h.
        let kind = if self.from.is_ipv4() { 1 } else { 4 };
        let first = marks.first().map_or(0, |&mark| sequence(mark));
        let tcp = self.ip()?.tcp(self.from.port(), self.to.port(), first, u16::MAX).ack(1);
        let (mut bytes, data) = (Vec::new(), marks.iter().flat_map(|&mark| payload(mark)));
        // No receiver merges urgent segments, so the peer's own offloads can stay as they are.
        tcp.urg(u16::MAX).write(&mut bytes, &data.collect::<Vec<_>>())?;
        self.unfinished(bytes, &TCP, kind)
    }

    fn ip(&self) -> Result<PacketBuilderStep<IpHeaders>> {
        let ethernet = PacketBuilder::ethernet2(self.frame.source.0, self.frame.destination.0);
        Ok(match (self.from.ip(), self.to.ip()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => ethernet.ipv4(from.octets(), to.octets(), HOPS),
            (IpAddr::V6(from), IpAddr::V6(to)) => ethernet.ipv6(from.octets(), to.octets(), HOPS),
            (from, to) => bail!("{from} and {to} are of two families"),
        })
    }

    fn unfinished(&self, mut frame: Vec<u8>, layout: &Layout, cut: u8) -> Result<Unfinished> {
        const NEEDS_CHECKSUM: u8 = 1;
        let start: u16 = if self.from.is_ipv4() { 14 + 20 } else { 14 + 40 };
        let length = u16::try_from(frame.len())? - start;
        // A card is handed the sum of the pseudo-header, and adds the rest.
        let seed = pseudo_header([self.from.ip(), self.to.ip()], layout.protocol, length);
        frame[usize::from(start + layout.sum)..][..2]
            .copy_from_slice(&(!seed.ones_complement()).to_ne_bytes());
        let size = if cut == 0 { 0 } else { PAYLOAD };
        let words = [start + layout.header, size, start, layout.sum].map(u16::to_ne_bytes);
        Ok(Unfinished([&[NEEDS_CHECKSUM, cut][..], &words.concat(), &frame].concat()))
    }
}

impl Packet {
    /// What is wrong with it as one of a [`Route`]'s datagrams or segments.
    pub(crate) fn ip_flaw(&self) -> Option<&'static str> {
        let (Ok(sliced), Some(mark)) = (SlicedPacket::from_ethernet(&self.bytes), self.mark())
        else {
            return Some("a wrong length");
        };
        let (ends, carried) = match &sliced.net {
            Some(NetSlice::Ipv4(ip)) => {
                let header = ip.header();
                if Sum16BitWords::new().add_slice(header.slice()).ones_complement() != 0 {
                    return Some("a wrong IP checksum");
                }
                ([header.source_addr(), header.destination_addr()].map(IpAddr::V4), ip.payload())
            }
            Some(NetSlice::Ipv6(ip)) => {
                let header = ip.header();
                ([header.source_addr(), header.destination_addr()].map(IpAddr::V6), ip.payload())
            }
            _ => return Some("no IP header"),
        };
        let data = match &sliced.transport {
            Some(TransportSlice::Tcp(tcp)) if tcp.sequence_number() != sequence(mark) => {
                return Some("a wrong sequence number");
            }
            Some(TransportSlice::Tcp(tcp)) => tcp.payload(),
            Some(TransportSlice::Udp(udp)) => udp.payload(),
            _ => return Some("no UDP or TCP header"),
        };
        if data != payload(mark) {
            return Some("another payload");
        }
        let length = carried.payload.len().try_into().unwrap_or(u16::MAX);
        let sum = pseudo_header(ends, carried.ip_number, length).add_slice(carried.payload);
        (sum.ones_complement() != 0).then_some("a wrong checksum")
    }
}

/// The mark, and then bytes that each count in a sum.
fn payload(mark: Mark) -> Vec<u8> {
    mark.bytes().into_iter().chain(1..=u8::MAX).take(PAYLOAD.into()).collect()
}

fn sequence(mark: Mark) -> u32 {
    mark.number.wrapping_mul(PAYLOAD.into())
}

fn pseudo_header(ends: [IpAddr; 2], protocol: IpNumber, length: u16) -> Sum16BitWords {
    let sum = Sum16BitWords::new().add_2bytes([0, protocol.0]).add_2bytes(length.to_be_bytes());
    ends.into_iter().fold(sum, |mut sum, end| match end {
        IpAddr::V4(address) => sum.add_4bytes(address.octets()),
        IpAddr::V6(address) => sum.add_16bytes(address.octets()),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::own_mac;

    const MARK: Mark = Mark { series: 7, number: 3 };
    const VIRTIO_HEADER: usize = 10;

    fn with_route<T>(v6: bool, work: impl FnOnce(Route) -> T) -> T {
        let ends = if v6 { ["[2001:2::9]:9", "[2001:2::1]:9"] } else { ["198.18.0.9:9"; 2] };
        let [from, to] = ends.map(|end| end.parse().unwrap());
        work(Route { frame: &Frame::new(own_mac(1), own_mac(2)), from, to })
    }

    #[test]
    fn work_that_a_card_has_left_undone_is_a_flaw() {
        for v6 in [false, true] {
            with_route(v6, |route| {
                let flaw = |bytes| Packet::now(bytes).ip_flaw();
                let raw = |frame: Result<Unfinished>| frame.unwrap().0.split_off(VIRTIO_HEADER);
                assert_eq!(flaw(route.datagram(MARK).unwrap()), None);
                assert_eq!(flaw(raw(route.unsummed(MARK))), Some("a wrong checksum"));
                assert_eq!(flaw(raw(route.uncut(&[MARK; 3]))), Some("a wrong length"));
            });
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_changed_bit_after_the_addresses_is_a_flaw_and_no_damage_panics(
            v6: bool,
            at in 0..200_usize,
            bit in 0..8,
            length in 0..200_usize,
        ) {
            let mut bytes = with_route(v6, |route| route.datagram(MARK).unwrap());
            bytes[at] ^= 1_u8 << bit;
            let flaw = Packet::now(bytes.clone()).ip_flaw();
            // IPv6 protects none of its first eight bytes.
            let unprotected = if v6 { 22 } else { 12 };
            prop_assert!(flaw.is_some() || at < unprotected);
            prop_assert!(Packet::now(bytes[..length].into()).ip_flaw().is_some());
        }
    }
}
