//! The sockets on a link of this server.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use ferrule_link::{LinkChange, Netlink, Netns};
use rustix::net::sockopt::set_socket_recv_buffer_size_force;
use serde::{Deserialize, Serialize};

use super::errors::{Counters, Errors};
use super::frame::Packet;
use super::socket::{Counts, PacketSocket, RECEIVE_BUFFER};

/// How many frames are read at once. A link that never falls silent must not hold the caller for ever.
const MOST: usize = 20_000;

/// It keeps its namespace alive.
pub(super) struct Local {
    pub index: u32,
    pub netlink: Netlink,
    pub netns: Arc<Netns>,
    pub socket: PacketSocket,
    pub counters: Option<Counters>,
    pub udp: Mutex<BTreeMap<IpAddr, UdpSocket>>,
}

/// What the checks need to know of any port's link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct State {
    pub mtu: u32,
    pub carrier: bool,
    /// Whether the kernel has acted on that carrier, so that frames are sent and not dropped.
    pub running: bool,
}

impl Local {
    pub(super) fn state(&self) -> Result<State> {
        let link = self.netlink.link(self.index)?;
        Ok(State { mtu: link.mtu, carrier: link.carrier, running: link.running })
    }

    pub(super) fn set_up(&self, up: bool) -> Result<()> {
        Ok(self.netlink.set_link(self.index, LinkChange::new().up(up))?)
    }

    pub(super) fn errors(&self) -> Result<Errors> {
        let errors = self.counters.as_ref().map(Counters::read).transpose();
        Ok(errors.context("cannot read the error counters")?.unwrap_or_default())
    }

    pub(super) fn send(&self, frame: &[u8]) -> Result<bool> {
        Ok(self.socket.send(frame)?)
    }

    pub(super) fn receive(&self, limit: Duration) -> Result<Vec<Packet>> {
        self.socket.wait(limit)?;
        let packets = std::iter::from_fn(|| self.socket.receive().transpose()).take(MOST);
        Ok(packets.collect::<Result<_, _>>()?)
    }

    pub(super) fn take_counts(&self) -> Result<Counts> {
        Ok(self.socket.take_counts()?)
    }

    pub(super) fn clear(&self) -> Result<()> {
        self.receive(Duration::ZERO)?;
        self.take_counts().map(drop)
    }

    pub(super) fn bind(&self, address: IpAddr) -> Result<SocketAddr> {
        let socket = self.netns.run(|| UdpSocket::bind((address, 0)))??;
        socket.set_nonblocking(true)?;
        // The usual buffer holds under 50 datagrams from a driver that gives each a whole page.
        set_socket_recv_buffer_size_force(&socket, RECEIVE_BUFFER)?;
        let bound = socket.local_addr()?;
        self.udp().insert(address, socket);
        Ok(bound)
    }

    pub(super) fn post(&self, from: IpAddr, to: SocketAddr, datagrams: &[Vec<u8>]) -> Result<()> {
        let sockets = self.udp();
        let socket = sockets.get(&from).context("the sender has no socket")?;
        for datagram in datagrams {
            let _ = socket.send_to(datagram, to);
        }
        Ok(())
    }

    pub(super) fn collect(&self, address: IpAddr) -> Result<Vec<Vec<u8>>> {
        let (sockets, mut buffer) = (self.udp(), [0; Packet::SNAP_LENGTH]);
        let socket = sockets.get(&address).context("the receiver has no socket")?;
        let next = || socket.recv(&mut buffer).ok().map(|length| buffer[..length].to_vec());
        Ok(std::iter::from_fn(next).take(MOST).collect())
    }

    fn udp(&self) -> MutexGuard<'_, BTreeMap<IpAddr, UdpSocket>> {
        self.udp.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
