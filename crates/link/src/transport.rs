//! The way that a request's bytes reach the kernel, and a reply's come back.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use rtnetlink::sys::Socket;
use rustix::buffer::spare_capacity;
use rustix::io::{Errno, retry_on_intr};
use rustix::ioctl::{Opcode, Updater, ioctl};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{RecvFlags, SendFlags};

use crate::{Error, Result};

const REPLY_DEADLINE: Duration = Duration::from_secs(10);
/// Room for a PF with over 3,000 VFs. Pages that no reply reaches are never touched.
const MAX_DATAGRAM: usize = 1 << 20;

/// From linux/sockios.h.
const SIOCETHTOOL: Opcode = 0x8946;

/// Room for a thousand steering rules, or an RSS table as long.
pub(crate) const ETHTOOL_WORDS: usize = 1100;
/// One of linux/ethtool.h's structures, whose first word is the command's number.
pub(crate) type EthtoolCommand = [u32; ETHTOOL_WORDS];

/// `struct ifreq`, padded to its largest member.
#[repr(C)]
struct Ioctl {
    name: [u8; 16],
    command: *mut EthtoolCommand,
    padding: [u8; 24],
}

/// Carries whole datagrams, and ethtool's commands in the same namespace.
pub(crate) trait Transport: Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    fn send(&self, request: &[u8]) -> Result<()>;

    /// Replaces `datagram` with the next one.
    fn receive(&self, datagram: &mut Vec<u8>) -> Result<()>;

    /// The command's structure must fit in `command`, which then holds the answer.
    fn ethtool(&self, link: &str, command: &mut EthtoolCommand) -> Result<()>;
}

/// Opens a blocking socket to the kernel, in the calling thread's namespace.
pub(crate) fn open(protocol: isize) -> Result<Socket> {
    let socket = Socket::new(protocol).map_err(Error::system("open a netlink socket"))?;
    set_socket_timeout(&socket, Timeout::Recv, Some(REPLY_DEADLINE))
        .map_err(Error::system("set a netlink deadline"))?;
    // Kernels before 4.12 lack this, and only their messages are the poorer for it.
    let _ = socket.set_ext_ack(true);
    Ok(socket)
}

impl Transport for Socket {
    fn send(&self, request: &[u8]) -> Result<()> {
        retry_on_intr(|| rustix::net::send(self, request, SendFlags::empty()))
            .map_err(Error::system("send a netlink request"))?;
        Ok(())
    }

    fn receive(&self, datagram: &mut Vec<u8>) -> Result<()> {
        datagram.clear();
        datagram.reserve(MAX_DATAGRAM);
        match retry_on_intr(|| rustix::net::recv(self, spare_capacity(datagram), RecvFlags::TRUNC))
        {
            Ok((kept, sent)) if kept < sent => Err(Error::Reply("it is over 1 MiB")),
            Ok(_) => Ok(()),
            Err(Errno::AGAIN) => Err(Error::Reply("none came within 10 s")),
            Err(errno) => Err(Error::system("read a netlink reply")(errno)),
        }
    }

    fn ethtool(&self, link: &str, command: &mut EthtoolCommand) -> Result<()> {
        let mut request = Ioctl { name: [0; 16], command, padding: [0; 24] };
        request.name[..15]
            .get_mut(..link.len())
            .ok_or(Errno::NODEV)?
            .copy_from_slice(link.as_bytes());
        #[expect(unsafe_code)]
        // SAFETY: SIOCETHTOOL takes an `ifreq`, and the structure of each command that this crate
        // sends fits in `command`. Both outlive the call.
        Ok(unsafe { ioctl(self, Updater::<SIOCETHTOOL, Ioctl>::new(&mut request)) }?)
    }
}
