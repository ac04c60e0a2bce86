//! One end of a path, in this server or in another, ready to send and capture.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ferrule_cni::Mac;

use super::errors::Errors;
use super::frame::{Frame, Packet, Tag};
use super::local::{Local, State};
use super::remote::{Remote, Request};
use super::socket::Counts;

pub(crate) struct Port {
    /// Its name in evidence and in capture files.
    pub label: String,
    /// Its address when it was opened.
    pub mac: Mac,
    pub(super) end: End,
}

pub(super) enum End {
    Here(Arc<Local>),
    There(Arc<Remote>),
}

impl Port {
    /// The label of the far end of the cable.
    pub(crate) const PEER: &str = "peer";
    /// That of the cluster network's bridge.
    pub(crate) const NODE: &str = "node";

    /// The peer that another server's hwtests serves.
    pub(crate) fn remote(remote: Arc<Remote>, mac: Mac) -> Self {
        Self { label: Self::PEER.into(), mac, end: End::There(remote) }
    }

    pub(crate) fn is_peer(&self) -> bool {
        self.label == Self::PEER
    }

    /// Plain unicast from this port to another.
    pub(crate) fn to<'a>(&'a self, to: &'a Self) -> Flow<'a> {
        Flow { from: self, to, frame: Frame::new(self.mac, to.mac) }
    }

    pub(crate) fn state(&self) -> Result<State> {
        match &self.end {
            End::Here(local) => local.state(),
            End::There(remote) => remote.ask(&Request::State),
        }
    }

    pub(crate) fn set_up(&self, up: bool) -> Result<()> {
        match &self.end {
            End::Here(local) => local.set_up(up),
            End::There(remote) => remote.ask(&Request::SetUp(up)),
        }
    }

    /// Its error counters, if it was given them.
    pub(crate) fn errors(&self) -> Result<Errors> {
        match &self.end {
            End::Here(local) => local.errors(),
            End::There(remote) => remote.ask(&Request::Errors),
        }
    }

    /// Whether the link took the frame.
    pub(crate) fn send(&self, frame: &[u8]) -> Result<bool> {
        match &self.end {
            End::Here(local) => local.send(frame),
            End::There(remote) => remote.ask(&Request::Send(frame.into())),
        }
        .with_context(|| format!("{} cannot send", self.label))
    }

    /// The frames that came since the last call, after waiting at most `limit` for one.
    pub(crate) fn receive(&self, limit: Duration) -> Result<Vec<Packet>> {
        match &self.end {
            End::Here(local) => local.receive(limit),
            End::There(remote) => remote.receive(limit),
        }
    }

    pub(crate) fn take_counts(&self) -> Result<Counts> {
        match &self.end {
            End::Here(local) => local.take_counts(),
            End::There(remote) => remote.ask(&Request::TakeCounts),
        }
    }

    /// Forgets what has come so far.
    pub(crate) fn clear(&self) -> Result<()> {
        match &self.end {
            End::Here(local) => local.clear(),
            End::There(remote) => remote.ask(&Request::Clear),
        }
    }

    /// Opens a UDP socket on one of its addresses, in place of any earlier one there.
    pub(crate) fn bind(&self, address: IpAddr) -> Result<SocketAddr> {
        match &self.end {
            End::Here(local) => local.bind(address),
            End::There(remote) => remote.ask(&Request::Bind(address)),
        }
    }

    /// Sends from that socket. A datagram that cannot be sent counts as lost.
    pub(crate) fn post(&self, from: IpAddr, to: SocketAddr, datagrams: Vec<Vec<u8>>) -> Result<()> {
        match &self.end {
            End::Here(local) => local.post(from, to, &datagrams),
            End::There(remote) => remote.ask(&Request::Post(from, to, datagrams)),
        }
    }

    /// What has come to that socket.
    pub(crate) fn collect(&self, address: IpAddr) -> Result<Vec<Vec<u8>>> {
        match &self.end {
            End::Here(local) => local.collect(address),
            End::There(remote) => remote.ask(&Request::Collect(address)),
        }
    }
}

/// Frames of one pattern, sent from one port and looked for at another.
#[derive(Clone)]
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
        let path = match self.peer() {
            Some(_) => "wire",
            None if from == Port::NODE || to == Port::NODE => "cluster network",
            None => "internal switch",
        };
        format!("{from} → {to}, {path}")
    }
}
