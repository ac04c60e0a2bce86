use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use netlink_packet_route::RouteNetlinkMessage;
use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_MULTIPART, NLM_F_REQUEST, NLMSG_DONE,
    NLMSG_ERROR, NetlinkMessage,
};
use rtnetlink::sys::{Socket, protocols::NETLINK_ROUTE};
use rustix::buffer::spare_capacity;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{RecvFlags, SendFlags};

use crate::{Error, Netns, Result, wire};

const REPLY_DEADLINE: Duration = Duration::from_secs(10);
/// Room for a PF with over 3,000 VFs. Pages that no reply reaches are never touched.
const MAX_DATAGRAM: usize = 1 << 20;
/// A dump is repeated when the table changed under it, which a busy node does in bursts.
const DUMP_ATTEMPTS: usize = 50;

/// An rtnetlink socket. It stays in the namespace where it was opened, and keeps that alive.
#[derive(Debug)]
pub struct Netlink {
    socket: Socket,
    exchange: Mutex<Exchange>,
}

#[derive(Debug, Default)]
struct Exchange {
    sequence: u32,
    datagram: Vec<u8>,
}

impl Netlink {
    /// Opens a socket in the calling thread's namespace.
    pub fn open() -> Result<Self> {
        let socket = Socket::new(NETLINK_ROUTE).map_err(Error::system("open a netlink socket"))?;
        set_socket_timeout(&socket, Timeout::Recv, Some(REPLY_DEADLINE))
            .map_err(Error::system("set a netlink deadline"))?;
        // Kernels before 4.12 lack this, and only their messages are the poorer for it.
        let _ = socket.set_ext_ack(true);
        Ok(Self { socket, exchange: Mutex::default() })
    }

    /// Opens a socket in `netns`.
    pub fn open_in(netns: &Netns) -> Result<Self> {
        netns.run(Self::open)?
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Sends a request that changes something, and waits for its acknowledgement.
    pub(crate) fn change(&self, request: RouteNetlinkMessage, flags: u16) -> Result<()> {
        self.exchange(request, flags | NLM_F_ACK, |_| ())
    }

    /// Asks for one object.
    pub(crate) fn get<T>(
        &self,
        request: RouteNetlinkMessage,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let mut found = None;
        self.exchange(request, 0, |message| found = parse(message.payload))?;
        found.ok_or(Error::Reply("it is too short"))
    }

    /// Reads a whole table as it was at one moment.
    pub(crate) fn dump<T, I>(
        &self,
        request: &RouteNetlinkMessage,
        parse: impl Fn(&[u8]) -> I,
    ) -> Result<Vec<T>>
    where
        I: IntoIterator<Item = T>,
    {
        for _ in 0..DUMP_ATTEMPTS {
            let (mut rows, mut interrupted) = (Vec::new(), false);
            self.exchange(request.clone(), NLM_F_DUMP, |message| {
                interrupted |= message.flags & NLM_F_DUMP_INTR != 0;
                if message.kind != NLMSG_DONE {
                    rows.extend(parse(message.payload));
                }
            })?;
            if !interrupted {
                return Ok(rows);
            }
        }
        Err(Error::Reply("the table kept changing while it was read"))
    }

    fn exchange(
        &self,
        request: RouteNetlinkMessage,
        flags: u16,
        mut each: impl FnMut(&wire::Message),
    ) -> Result<()> {
        let mut exchange = self.exchange.lock().unwrap_or_else(PoisonError::into_inner);
        let Exchange { sequence, datagram } = &mut *exchange;
        *sequence = sequence.wrapping_add(1);
        let bytes = encode(request, flags, *sequence);
        retry_on_intr(|| rustix::net::send(&self.socket, &bytes, SendFlags::empty()))
            .map_err(Error::system("send a netlink request"))?;
        loop {
            receive(&self.socket, datagram).map_err(|errno| match errno {
                Errno::AGAIN => Error::Reply("none came within 10 s"),
                Errno::MSGSIZE => Error::Reply("it is over 1 MiB"),
                errno => Error::system("read a netlink reply")(errno),
            })?;
            for message in wire::messages(datagram).filter(|message| message.sequence == *sequence)
            {
                if message.kind == NLMSG_ERROR {
                    return message.status();
                }
                each(&message);
                if message.kind == NLMSG_DONE {
                    return message.status();
                }
                if message.flags & NLM_F_MULTIPART == 0 {
                    return Ok(());
                }
            }
        }
    }
}

pub(crate) fn encode(request: RouteNetlinkMessage, flags: u16, sequence: u32) -> Vec<u8> {
    let mut message = NetlinkMessage::from(request);
    message.header.flags = NLM_F_REQUEST | flags;
    message.header.sequence_number = sequence;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}

/// Replaces `datagram` with the next one, whole.
fn receive(socket: &Socket, datagram: &mut Vec<u8>) -> rustix::io::Result<()> {
    datagram.clear();
    datagram.reserve(MAX_DATAGRAM);
    let (kept, sent) =
        retry_on_intr(|| rustix::net::recv(socket, spare_capacity(datagram), RecvFlags::TRUNC))?;
    if kept < sent { Err(Errno::MSGSIZE) } else { Ok(()) }
}
