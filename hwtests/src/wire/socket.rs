//! A packet socket (packet(7)) on one link.

#![expect(unsafe_code, reason = "rustix has neither sockaddr_ll nor the SOL_PACKET options")]

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem, ptr};

use ferrule_cni::Mac;
use libc::{SOL_PACKET, SOL_SOCKET, c_int, socklen_t};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_recv_buffer_size_force, set_socket_timeout};
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, socket_with};
use rustix::time::{ClockId, clock_gettime};

use super::frame::Packet;

/// Holds some thousands of frames, so that a reader who is late loses none.
pub(super) const RECEIVE_BUFFER: usize = 8 << 20;
/// How long a send waits for room in a full queue.
const SEND_DEADLINE: Duration = Duration::from_millis(200);
const EVERY_PROTOCOL: u16 = 3;

#[derive(Debug)]
pub(super) struct PacketSocket {
    fd: OwnedFd,
    link: c_int,
}

/// What a socket was offered since it was last asked.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Counts {
    /// When it was asked, by the monotonic clock of its own server.
    pub at: Duration,
    pub frames: u32,
    /// Those of them that it had no room for.
    pub dropped: u32,
}

impl PacketSocket {
    /// Opens one on the link with this index in the calling thread's namespace.
    pub(super) fn open(link: u32) -> io::Result<Self> {
        // With no protocol it hears nothing until it is bound to its link.
        let fd = socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        set_socket_recv_buffer_size_force(&fd, RECEIVE_BUFFER)?;
        set_socket_timeout(&fd, Timeout::Send, Some(SEND_DEADLINE))?;
        let socket = Self { fd, link: link.cast_signed() };
        socket.set(SOL_PACKET, libc::PACKET_AUXDATA, &1)?;
        socket.set(SOL_SOCKET, libc::SO_TIMESTAMPNS, &1)?;
        // SAFETY: all zeros is a valid sockaddr_ll.
        let mut address: libc::sockaddr_ll = unsafe { mem::zeroed() };
        address.sll_family = AddressFamily::PACKET.as_raw();
        address.sll_protocol = EVERY_PROTOCOL.to_be();
        address.sll_ifindex = socket.link;
        let (fd, length) = (socket.fd.as_raw_fd(), length_of(&address));
        // SAFETY: the pointer and length describe `address`, which outlives the call.
        checked(unsafe { libc::bind(fd, ptr::from_ref(&address).cast(), length) })?;
        Ok(socket)
    }

    /// Whether the link took the frame. One that is down or full does not.
    pub(super) fn send(&self, frame: &[u8]) -> io::Result<bool> {
        let send = || rustix::net::send(&self.fd, frame, SendFlags::empty());
        // The socket keeps the news that its link went down for the next call, however late.
        match send().or_else(|errno| if errno == Errno::NETDOWN { send() } else { Err(errno) }) {
            Ok(_) => Ok(true),
            Err(Errno::NETDOWN | Errno::NOBUFS | Errno::AGAIN | Errno::INTR) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Waits until a frame may be there.
    pub(super) fn wait(&self, limit: Duration) -> io::Result<()> {
        let limit = limit.try_into().map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(&self.fd, PollFlags::IN)], Some(&limit)) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// The next frame that came in, if one is waiting.
    pub(super) fn receive(&self) -> io::Result<Option<Packet>> {
        loop {
            match self.receive_any() {
                Ok((packet, kind)) if kind != libc::PACKET_OUTGOING => return Ok(Some(packet)),
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                // Reported once each time that the link goes down.
                Err(error) if error.kind() == io::ErrorKind::NetworkDown => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn receive_any(&self) -> io::Result<(Packet, u8)> {
        let mut bytes = vec![0u8; Packet::SNAP_LENGTH];
        let mut buffer = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // Words, for the alignment of a cmsghdr.
        let mut control = [0u64; 16];
        // SAFETY: all zeros is a valid sockaddr_ll and a valid msghdr.
        let (mut from, mut message): (libc::sockaddr_ll, libc::msghdr) = unsafe { mem::zeroed() };
        (message.msg_name, message.msg_namelen) = ((&raw mut from).cast(), length_of(&from));
        (message.msg_iov, message.msg_iovlen) = (&raw mut buffer, 1);
        message.msg_control = control.as_mut_ptr().cast();
        message.msg_controllen = size_of_val(&control) as _;
        let flags = libc::MSG_DONTWAIT | libc::MSG_TRUNC;
        // SAFETY: each pointer in `message` is to a live buffer of the length beside it.
        let length = unsafe { libc::recvmsg(self.fd.as_raw_fd(), &raw mut message, flags) };
        let length = usize::try_from(length).map_err(|_| io::Error::last_os_error())?;
        bytes.truncate(length);
        let mut packet = Packet { time: Duration::ZERO, bytes, length };

        // SAFETY: recvmsg filled `message`, and these options carry these types.
        let (time, aux) = unsafe {
            (
                ancillary::<libc::timespec>(&message, SOL_SOCKET, libc::SCM_TIMESTAMPNS),
                ancillary::<libc::tpacket_auxdata>(&message, SOL_PACKET, libc::PACKET_AUXDATA),
            )
        };
        if let Some(time) = time {
            packet.time = Duration::from_secs(time.tv_sec.unsigned_abs())
                + Duration::from_nanos(time.tv_nsec.unsigned_abs());
        }
        // The card or the kernel moves the outer tag out of the frame before any socket sees it.
        let aux = aux.filter(|aux| aux.tp_status & libc::TP_STATUS_VLAN_VALID != 0 && length >= 12);
        if let Some(aux) = aux {
            let tag = [aux.tp_vlan_tpid, aux.tp_vlan_tci].map(u16::to_be_bytes).concat();
            packet.length += tag.len();
            packet.bytes.splice(12..12, tag);
        }
        Ok((packet, from.sll_pkttype))
    }

    pub(super) fn take_counts(&self) -> io::Result<Counts> {
        let mut counts = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let (fd, mut length) = (self.fd.as_raw_fd(), length_of(&counts));
        let value = (&raw mut counts).cast();
        // SAFETY: the pointer and length describe `counts`, which outlives the call.
        checked(unsafe {
            libc::getsockopt(fd, SOL_PACKET, libc::PACKET_STATISTICS, value, &raw mut length)
        })?;
        let at = clock_gettime(ClockId::Monotonic).try_into().map_err(io::Error::other)?;
        Ok(Counts { at, frames: counts.tp_packets, dropped: counts.tp_drops })
    }

    /// Asks the link for a multicast group, for as long as the socket lives.
    pub(super) fn join(&self, Mac([a, b, c, d, e, f]): Mac) -> io::Result<()> {
        const MULTICAST: u16 = 0;
        let request = libc::packet_mreq {
            mr_ifindex: self.link,
            mr_type: MULTICAST,
            mr_alen: 6,
            mr_address: [a, b, c, d, e, f, 0, 0],
        };
        self.set(SOL_PACKET, libc::PACKET_ADD_MEMBERSHIP, &request)
    }

    /// Has each frame that it sends begin with a `virtio_net_hdr`.
    pub(super) fn take_unfinished(&self) -> io::Result<()> {
        self.set(SOL_PACKET, libc::PACKET_VNET_HDR, &1)
    }

    /// Joins the namespace's sockets that share the frames out by receive queue.
    pub(super) fn share_by_queue(&self) -> io::Result<()> {
        self.set(SOL_PACKET, libc::PACKET_FANOUT, &(libc::PACKET_FANOUT_QM << 16))
    }

    fn set<T>(&self, level: c_int, option: c_int, value: &T) -> io::Result<()> {
        let (fd, length) = (self.fd.as_raw_fd(), length_of(value));
        // SAFETY: the pointer and length describe `value`, which the kernel only reads.
        checked(unsafe { libc::setsockopt(fd, level, option, ptr::from_ref(value).cast(), length) })
    }
}

/// # Safety
///
/// `recvmsg` must have filled `message`, and control messages of this kind must hold a `T`.
unsafe fn ancillary<T>(message: &libc::msghdr, level: c_int, kind: c_int) -> Option<T> {
    // SAFETY: the CMSG macros stay within the control buffer, and the caller vouches for `T`.
    unsafe {
        let mut header = libc::CMSG_FIRSTHDR(message);
        while let Some(found) = header.as_ref() {
            if (found.cmsg_level, found.cmsg_type) == (level, kind) {
                return Some(libc::CMSG_DATA(header).cast::<T>().read_unaligned());
            }
            header = libc::CMSG_NXTHDR(message, header);
        }
    }
    None
}

fn length_of<T>(_: &T) -> socklen_t {
    size_of::<T>().try_into().unwrap_or(socklen_t::MAX)
}

fn checked(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
