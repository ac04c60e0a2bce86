//! Notifications of changes, for blocking code and for tokio.
//!
//! Both read the socket themselves and share one decoder. rtnetlink's multicast connection needs
//! a runtime, queues without bound, and drops every event of a link whose name is not UTF-8.

use std::collections::VecDeque;
use std::io;
use std::time::Instant;

use rtnetlink::MulticastGroup;
use rtnetlink::sys::{
    AsyncSocket, AsyncSocketExt, Socket, SocketAddr, TokioSocket, protocols::NETLINK_ROUTE,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::{Error, Link, Result, Route, wire};

// From linux/rtnetlink.h.
const RTM_NEWLINK: u16 = 16;
const RTM_DELLINK: u16 = 17;
const RTM_NEWADDR: u16 = 20;
const RTM_DELADDR: u16 = 21;
const RTM_NEWROUTE: u16 = 24;
const RTM_DELROUTE: u16 = 25;
const AF_UNSPEC: u8 = 0;

/// What a [`Monitor`] can listen to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// Links.
    Links,
    /// Addresses of both families.
    Addresses,
    /// Routes of both families. IPv4 routes that go with their link or address go silently.
    Routes,
}

/// A change in the kernel.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A link appeared or changed.
    Link(Link),
    /// A link was deleted, or left the namespace.
    LinkGone(Link),
    /// An address was added, changed or removed.
    Address,
    /// A route was added, changed or removed.
    Route(Route),
    /// Events were lost: read again whatever you follow.
    Overflow,
}

/// A subscription to changes. Open it before you read the state that it is to keep current.
#[derive(Debug)]
pub struct Monitor {
    socket: Socket,
    queue: VecDeque<Event>,
}

impl Monitor {
    /// Subscribes in the calling thread's namespace. For another, call it in [`Netns::run`](crate::Netns::run).
    pub fn open(topics: &[Topic]) -> Result<Self> {
        let mut socket =
            Socket::new(NETLINK_ROUTE).map_err(Error::system("open a netlink socket"))?;
        subscribe(&mut socket, topics)?;
        Ok(Self { socket, queue: VecDeque::new() })
    }

    /// Blocks for the next event; `None` once `deadline` has passed.
    pub fn next_before(&mut self, deadline: Instant) -> Result<Option<Event>> {
        #[cfg(feature = "stand-in")]
        if let Some((kernel, _)) = crate::stand_in::here() {
            let left = deadline.saturating_duration_since(kernel.now());
            kernel.sleep(left.min(crate::stand_in::MONITOR_STEP));
            return Ok((!left.is_zero()).then_some(Event::Overflow));
        }
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if let Some(event) = self.queue.pop_front() {
                return Ok(Some(event));
            }
            let mut readable = [PollFd::new(&self.socket, PollFlags::IN)];
            match poll(&mut readable, Timespec::try_from(left).ok().as_ref()) {
                Ok(0) | Err(Errno::INTR) => {}
                Ok(_) => self.queue = decode(self.socket.recv_from_full())?,
                Err(errno) => return Err(Error::system("wait for netlink events")(errno)),
            }
        }
        Ok(None)
    }
}

/// A [`Monitor`] for tokio.
pub struct Events {
    socket: TokioSocket,
    queue: VecDeque<Event>,
}

impl Events {
    /// Subscribes in the calling thread's namespace, on the current runtime.
    pub fn open(topics: &[Topic]) -> Result<Self> {
        let mut socket =
            TokioSocket::new(NETLINK_ROUTE).map_err(Error::system("open a netlink socket"))?;
        subscribe(socket.socket_mut(), topics)?;
        Ok(Self { socket, queue: VecDeque::new() })
    }

    /// Waits for the next event. Cancelling it, as `select!` does, loses none.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.queue.pop_front() {
                return Ok(event);
            }
            self.queue = decode(self.socket.recv_from_full().await)?;
        }
    }
}

fn subscribe(socket: &mut Socket, topics: &[Topic]) -> Result<()> {
    let groups = topics.iter().flat_map(|topic| match topic {
        Topic::Links => [MulticastGroup::Link].as_slice(),
        Topic::Addresses => &[MulticastGroup::Ipv4Ifaddr, MulticastGroup::Ipv6Ifaddr],
        Topic::Routes => &[MulticastGroup::Ipv4Route, MulticastGroup::Ipv6Route],
    });
    let mask = groups.fold(0, |mask, &group| mask | 1 << (group as u32 - 1));
    socket.bind(&SocketAddr::new(0, mask)).map_err(Error::system("subscribe to netlink events"))
}

fn decode(received: io::Result<(Vec<u8>, SocketAddr)>) -> Result<VecDeque<Event>> {
    match received {
        Ok((datagram, _)) => {
            Ok(wire::messages(&datagram).flat_map(|message| events(&message)).collect())
        }
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => {
            Ok([Event::Overflow].into())
        }
        Err(error) => Err(Error::system("read netlink events")(error)),
    }
}

fn events(message: &wire::Message) -> Vec<Event> {
    // A bridge reports on its ports with the same kinds, under its own address family.
    let link = || {
        Link::parse(message.payload())
            .filter(|_| message.payload().first() == Some(&AF_UNSPEC))
            .into_iter()
    };
    match message.message_type() {
        RTM_NEWLINK => link().map(Event::Link).collect(),
        RTM_DELLINK => link().map(Event::LinkGone).collect(),
        RTM_NEWADDR | RTM_DELADDR => vec![Event::Address],
        RTM_NEWROUTE | RTM_DELROUTE => {
            Route::parse(message.payload()).into_iter().map(Event::Route).collect()
        }
        _ => Vec::new(),
    }
}
