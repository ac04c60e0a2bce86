//! The way that a request's bytes reach the kernel, and a reply's come back.

use std::fmt::Debug;
use std::os::fd::AsFd;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use rtnetlink::sys::Socket;
use rustix::buffer::spare_capacity;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{RecvFlags, SendFlags};

use crate::{Error, Result};

const REPLY_DEADLINE: Duration = Duration::from_secs(10);
/// Room for a PF with over 3,000 VFs. Pages that no reply reaches are never touched.
const MAX_DATAGRAM: usize = 1 << 20;

/// Carries whole datagrams. Its descriptor is a socket in the same namespace, for ioctls.
pub(crate) trait Transport: AsFd + Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    fn send(&self, request: &[u8]) -> Result<()>;

    /// Replaces `datagram` with the next one.
    fn receive(&self, datagram: &mut Vec<u8>) -> Result<()>;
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
}
