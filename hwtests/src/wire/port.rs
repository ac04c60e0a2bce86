//! A link in a namespace of the run's own, ready to send and capture.

use std::net::{IpAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ferrule_cni::Mac;
use ferrule_link::{Link, LinkChange, Netlink, Netns};
use rustix::net::sockopt::set_socket_recv_buffer_size_force;

use super::errors::{Counters, Errors};
use super::frame::{Frame, Packet, Tag};
use super::socket::{Counts, PacketSocket, RECEIVE_BUFFER};

/// One end of a path. It keeps its namespace alive.
#[derive(Debug)]
pub(crate) struct Port {
    /// Its name in evidence and in capture files.
    pub label: String,
    /// Its address when it was opened.
    pub mac: Mac,
    pub index: u32,
    pub netlink: Netlink,
    netns: Arc<Netns>,
    socket: PacketSocket,
    counters: Option<Counters>,
}

impl Port {
    /// The label of the far end of the cable.
    pub(crate) const PEER: &str = "peer";

    pub(crate) fn open(label: &str, netns: Arc<Netns>, name: &str) -> Result<Self> {
        let open = || -> Result<_> {
            let netlink = Netlink::open()?;
            let link = netlink.link_by_name(name)?;
            Ok((PacketSocket::open(link.index)?, link, netlink))
        };
        let (socket, link, netlink) =
            netns.run(open)?.with_context(|| format!("cannot capture on {name} ({label})"))?;
        let mac = Mac(link.mac.unwrap_or_default());
        Ok(Self {
            label: label.into(),
            mac,
            index: link.index,
            netlink,
            netns,
            socket,
            counters: None,
        })
    }

    pub(crate) fn with_counters(self, counters: Counters) -> Self {
        Self { counters: Some(counters), ..self }
    }

    pub(crate) fn is_peer(&self) -> bool {
        self.label == Self::PEER
    }

    /// Its error counters, if it was given them.
    pub(crate) fn errors(&self) -> Result<Errors> {
        let errors = self.counters.as_ref().map(Counters::read).transpose();
        Ok(errors
            .with_context(|| format!("cannot read {}'s counters", self.label))?
            .unwrap_or_default())
    }

    /// Another link of the same namespace.
    pub(crate) fn neighbour(&self, name: &str) -> Result<Self> {
        Self::open(&format!("{}-{name}", self.label), self.netns.clone(), name)
    }

    /// Plain unicast from this port to another.
    pub(crate) fn to<'a>(&'a self, to: &'a Self) -> Flow<'a> {
        Flow { from: self, to, frame: Frame::new(self.mac, to.mac) }
    }

    pub(crate) fn link(&self) -> ferrule_link::Result<Link> {
        self.netlink.link(self.index)
    }

    pub(crate) fn change(&self, change: LinkChange) -> ferrule_link::Result<()> {
        self.netlink.set_link(self.index, change)
    }

    /// A non-blocking UDP socket on one of its addresses.
    pub(crate) fn udp(&self, address: IpAddr) -> Result<UdpSocket> {
        let socket = self.netns.run(|| UdpSocket::bind((address, 0)))??;
        socket.set_nonblocking(true)?;
        // The usual buffer holds under 50 datagrams from a driver that gives each a whole page.
        set_socket_recv_buffer_size_force(&socket, RECEIVE_BUFFER)?;
        Ok(socket)
    }

    pub(crate) fn join(&self, group: Mac) -> Result<()> {
        Ok(self.socket.join(group)?)
    }

    /// Whether the link took the frame.
    pub(crate) fn send(&self, frame: &[u8]) -> Result<bool> {
        self.socket.send(frame).with_context(|| format!("{} cannot send", self.label))
    }

    /// The frames that came since the last call, after waiting up to `limit` for one.
    pub(crate) fn receive(&self, limit: Duration) -> Result<Vec<Packet>> {
        // A link that never falls silent must not hold the caller for ever.
        const MOST: usize = 20_000;
        self.socket.wait(limit)?;
        let packets = std::iter::from_fn(|| self.socket.receive().transpose()).take(MOST);
        Ok(packets.collect::<Result<_, _>>()?)
    }

    pub(crate) fn take_counts(&self) -> Result<Counts> {
        Ok(self.socket.take_counts()?)
    }

    /// Forgets what has come so far.
    pub(crate) fn clear(&self) -> Result<()> {
        self.receive(Duration::ZERO)?;
        self.take_counts().map(drop)
    }
}

/// Frames of one pattern, sent from one port and looked for at another.
#[derive(Debug, Clone)]
#[must_use]
pub(crate) struct Flow<'a> {
    pub from: &'a Port,
    pub to: &'a Port,
    pub frame: Frame,
}

impl Flow<'_> {
    pub(crate) fn source(mut self, mac: Mac) -> Self {
        self.frame.source = mac;
        self
    }

    pub(crate) fn destination(mut self, mac: Mac) -> Self {
        self.frame.destination = mac;
        self
    }

    /// Adds a tag inside those that it has.
    pub(crate) fn tag(mut self, tag: Tag) -> Self {
        self.frame.tags.push(tag);
        self
    }

    pub(crate) fn payload(mut self, bytes: usize) -> Self {
        self.frame.payload = bytes;
        self
    }

    /// The peer, if it is one of the ends.
    pub(crate) fn peer(&self) -> Option<&Port> {
        [self.from, self.to].into_iter().find(|port| port.is_peer())
    }

    /// Its ends and its path. Two VFs meet inside the card, which shows nothing about the wire.
    pub(crate) fn route(&self) -> String {
        let (from, to) = (&self.from.label, &self.to.label);
        let on_wire = self.peer().is_some();
        format!("{from} → {to}, {}", if on_wire { "wire" } else { "internal switch" })
    }
}
