//! Gratuitous ARP (RFC 5227) and unsolicited neighbour advertisements (RFC 4861, section 7.2.6).
//!
//! The kernel announces only when a link comes up or changes its MAC, which is before it has an address.
//!
//! Closing a packet socket waits for an RCU grace period, which can take longer than all the rest
//! of ADD. So where it can, the kernel is made to send the ARP request itself.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::{fs, io};

use ferrule_link::{Link, Netlink, Netns};
use ipnet::IpNet;
use rustix::net::addr::{SocketAddrArg, SocketAddrLen, SocketAddrOpaque};
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, sendto, socket_with};

const ETHERTYPE_ARP: u16 = 0x0806;
const ETHERTYPE_IPV6: u16 = 0x86dd;
const BROADCAST: [u8; 6] = [0xff; 6];
const ALL_NODES_MAC: [u8; 6] = [0x33, 0x33, 0, 0, 0, 1];
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
const ICMPV6: u8 = 58;

/// Announces every address of `link`, which is in `netns`. `netlink` is a socket there.
pub(crate) fn announce(
    netns: &Netns,
    netlink: &Netlink,
    link: &Link,
    addresses: &[IpNet],
    probes_at_once: bool,
) -> io::Result<()> {
    let by_kernel = |address: IpAddr| {
        // The kernel asks from the first address whose subnet has the target.
        let is_own_source = addresses.iter().filter(|net| net.contains(&address)).count() == 1;
        matches!(address, IpAddr::V4(address)
            if probes_at_once && is_own_source && netlink.send_arp_request(link.index, address).is_ok())
    };
    let rest: Vec<_> =
        addresses.iter().map(IpNet::addr).filter(|&address| !by_kernel(address)).collect();
    if rest.is_empty() {
        return Ok(());
    }
    let socket = netns.run(PacketSocket::open).map_err(io::Error::other)??;
    rest.into_iter().try_for_each(|address| socket.announce(link, address))
}

/// Whether the kernel's first ARP probe on a link of the calling thread's namespace goes to the
/// wire, and not to a daemon or nowhere.
pub(crate) fn probes_at_once(link: &str) -> bool {
    let is_zero = |name| {
        let count = fs::read_to_string(format!("/proc/sys/net/ipv4/neigh/{link}/{name}"));
        count.ok().map(|count| count.trim() == "0")
    };
    is_zero("app_solicit") == Some(true) && is_zero("mcast_solicit") == Some(false)
}

/// One that only sends.
struct PacketSocket(OwnedFd);

impl PacketSocket {
    /// Opens it in the calling thread's namespace.
    fn open() -> io::Result<Self> {
        Ok(Self(socket_with(AddressFamily::PACKET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?))
    }

    fn announce(&self, link: &Link, address: IpAddr) -> io::Result<()> {
        let Some(mac) = link.mac else { return Ok(()) };
        let (ether_type, [a, b, c, d, e, f], packet) = match address {
            IpAddr::V4(address) => (ETHERTYPE_ARP, BROADCAST, arp(mac, address)),
            IpAddr::V6(address) => (ETHERTYPE_IPV6, ALL_NODES_MAC, advertisement(mac, address)),
        };
        let destination = LinkAddress {
            family: AddressFamily::PACKET.as_raw(),
            protocol: ether_type.to_be_bytes(),
            index: link.index,
            unused: [0; 3],
            length: 6,
            address: [a, b, c, d, e, f, 0, 0],
        };
        Ok(sendto(&self.0, &packet, SendFlags::DONTWAIT, &destination).map(drop)?)
    }
}

fn arp(mac: [u8; 6], address: Ipv4Addr) -> Vec<u8> {
    const ETHERNET_IPV4_REQUEST: [u8; 8] = [0, 1, 0x08, 0, 6, 4, 0, 1];
    [&ETHERNET_IPV4_REQUEST[..], &mac, &address.octets(), &BROADCAST, &address.octets()].concat()
}

fn advertisement(mac: [u8; 6], address: Ipv6Addr) -> Vec<u8> {
    const LENGTH: u8 = 32;
    const ADVERTISE_AND_OVERRIDE: [u8; 8] = [136, 0, 0, 0, 0x20, 0, 0, 0];
    const TARGET_MAC_OPTION: [u8; 2] = [2, 1];
    let addresses = [address.octets(), ALL_NODES.octets()].concat();
    let mut message =
        [&ADVERTISE_AND_OVERRIDE[..], &address.octets(), &TARGET_MAC_OPTION, &mac].concat();
    let sum = checksum(&[&addresses[..], &[0, LENGTH, 0, ICMPV6], &message].concat());
    message[2..4].copy_from_slice(&sum.to_be_bytes());
    [&[0x60, 0, 0, 0, 0, LENGTH, ICMPV6, 255][..], &addresses, &message].concat()
}

/// RFC 1071, for an even number of bytes.
fn checksum(bytes: &[u8]) -> u16 {
    !bytes.as_chunks().0.iter().fold(0u16, |sum, &word| {
        let (sum, carry) = sum.overflowing_add(u16::from_be_bytes(word));
        sum + u16::from(carry)
    })
}

/// `struct sockaddr_ll`, which rustix lacks.
#[repr(C)]
struct LinkAddress {
    family: u16,
    protocol: [u8; 2],
    index: u32,
    unused: [u8; 3],
    length: u8,
    address: [u8; 8],
}

#[expect(unsafe_code, clippy::cast_possible_truncation)]
// SAFETY: the pointer is to a whole `sockaddr_ll` without padding, which outlives the call.
unsafe impl SocketAddrArg for LinkAddress {
    unsafe fn with_sockaddr<R>(
        &self,
        call: impl FnOnce(*const SocketAddrOpaque, SocketAddrLen) -> R,
    ) -> R {
        call(std::ptr::from_ref(self).cast(), size_of::<Self>() as SocketAddrLen)
    }
}
