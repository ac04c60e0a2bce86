//! Gives a captured frame other MAC addresses, wherever it has them.

use etherparse::checksum::Sum16BitWords;
use ferrule_cni::Mac;

use super::frame::{Packet, array};

const ETHERNET_HEADER: usize = 14;
const IPV6_HEADER: usize = 40;
/// A solicited-node group ends in half of an address, which may be half of a MAC.
const SOLICITED_NODE: [u8; 3] = [0x33, 0x33, 0xff];

impl Packet {
    /// A frame that is neither a test frame nor an announcement keeps only its Ethernet header,
    /// since there is no telling what else it holds.
    pub(crate) fn disguise(&mut self, mut alias: impl FnMut(Mac) -> Mac) {
        let announced = self.announced();
        if announced.is_none() && self.mark().is_none() {
            self.bytes.truncate(ETHERNET_HEADER);
        }
        let ends = [0, 6].map(|at| array(&self.bytes, at).map(Mac));
        for real in ends.into_iter().flatten() {
            let alias = alias(real);
            if alias != real {
                replace(&mut self.bytes, &real.0, &alias.0);
                replace(&mut self.bytes, &interface_id(real), &interface_id(alias));
            }
        }
        if self.bytes.starts_with(&SOLICITED_NODE) {
            self.bytes.iter_mut().take(6).skip(3).for_each(|byte| *byte = 0);
        }
        if announced.is_some_and(|address| address.is_ipv6()) {
            let start = ETHERNET_HEADER + 4 * self.tags().len();
            renew_checksum(&mut self.bytes[start..]);
        }
    }
}

/// The end of the link-local address that is made from a MAC (RFC 4291, appendix A).
fn interface_id(Mac([a, b, c, d, e, f]): Mac) -> [u8; 8] {
    [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
}

fn replace<const N: usize>(bytes: &mut [u8], old: &[u8; N], new: &[u8; N]) {
    for at in 0..bytes.len() {
        if let Some(window) = bytes[at..].first_chunk_mut().filter(|window| *window == old) {
            *window = *new;
        }
    }
}

/// That of an ICMPv6 message (RFC 4443, 2.3). The old one would tell 16 bits of the real address.
fn renew_checksum(packet: &mut [u8]) {
    const FIELD: usize = IPV6_HEADER + 2;
    packet[FIELD..FIELD + 2].fill(0);
    let length = u16::from_be_bytes([packet[4], packet[5]]);
    let covered = &packet[8..packet.len().min(IPV6_HEADER + usize::from(length))];
    let sum = Sum16BitWords::new().add_2bytes(length.to_be_bytes()).add_2bytes([0, packet[6]]);
    let sum = sum.add_slice(covered).ones_complement();
    packet[FIELD..FIELD + 2].copy_from_slice(&sum.to_ne_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::own_mac;

    const REAL: Mac = Mac([0x3c, 0xfd, 0xfe, 0xa1, 0xb2, 0xc3]);

    fn disguised(bytes: Vec<u8>) -> Vec<u8> {
        let mut packet = Packet::now(bytes);
        packet.disguise(|mac| if mac == REAL { own_mac(1) } else { mac });
        packet.bytes
    }

    /// An unsolicited neighbour advertisement of the link-local address.
    fn advertisement(mac: Mac, checksum: u16) -> Vec<u8> {
        let own = [&[0xfe, 0x80, 0, 0, 0, 0, 0, 0][..], &interface_id(mac)].concat();
        let all_nodes = "ff02::1".parse::<std::net::Ipv6Addr>().unwrap().octets();
        let ethernet = [&[0x33, 0x33, 0, 0, 0, 1][..], &mac.0, &[0x86, 0xdd]].concat();
        let ip = [&[0x60, 0, 0, 0, 0, 32, 58, 255][..], &own, &all_nodes].concat();
        let icmp = [&[136, 0][..], &checksum.to_be_bytes(), &[0x20, 0, 0, 0], &own].concat();
        [ethernet, ip, icmp, vec![2, 1], mac.0.into()].concat()
    }

    #[test]
    fn an_advertisement_loses_the_mac_in_each_form_and_stays_valid() {
        assert_eq!(disguised(advertisement(REAL, 7)), advertisement(own_mac(1), 0xf361));
    }

    #[test]
    fn an_unknown_frame_keeps_only_its_header() {
        let frame = |to: [u8; 6], from: Mac| [&to[..], &from.0, &[0x86, 0xdd]].concat();
        let solicitation = [frame([0x33, 0x33, 0xff, 0xa1, 0xb2, 0xc3], REAL), b"node7".into()];
        assert_eq!(
            disguised(solicitation.concat()),
            frame([0x33, 0x33, 0xff, 0, 0, 0], own_mac(1))
        );
    }
}
