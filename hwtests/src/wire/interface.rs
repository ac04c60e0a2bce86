//! A port in this server, which a check can also configure.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use ferrule_cni::Mac;
use ferrule_link::{Link, LinkChange, Netlink, Netns};

use super::errors::Counters;
use super::ip::Unfinished;
use super::local::Local;
use super::port::{End, Port};
use super::socket::PacketSocket;

pub(crate) struct Interface {
    port: Port,
    local: Arc<Local>,
}

impl Deref for Interface {
    type Target = Port;

    fn deref(&self) -> &Port {
        &self.port
    }
}

impl Interface {
    pub(crate) fn open(label: &str, netns: Arc<Netns>, name: &str) -> Result<Self> {
        Self::counted(label, netns, name, None)
    }

    pub(crate) fn counted(
        label: &str,
        netns: Arc<Netns>,
        name: &str,
        counters: Option<Counters>,
    ) -> Result<Self> {
        let open = || -> Result<_> {
            let netlink = Netlink::open()?;
            let link = netlink.link_by_name(name)?;
            Ok((PacketSocket::open(link.index)?, link, netlink))
        };
        let (socket, link, netlink) =
            netns.run(open)?.with_context(|| format!("cannot capture on {name} ({label})"))?;
        let (index, udp) = (link.index, Mutex::default());
        let local = Arc::new(Local { index, netlink, netns, socket, counters, udp });
        let mac = Mac(link.mac.unwrap_or_default());
        Ok(Self { port: Port { label: label.into(), mac, end: End::Here(local.clone()) }, local })
    }

    /// Another link of the same namespace.
    pub(crate) fn neighbour(&self, name: &str) -> Result<Self> {
        Self::open(&format!("{}-{name}", self.label), self.local.netns.clone(), name)
    }

    pub(crate) fn index(&self) -> u32 {
        self.local.index
    }

    pub(crate) fn netns(&self) -> &Netns {
        &self.local.netns
    }

    pub(crate) fn netlink(&self) -> &Netlink {
        &self.local.netlink
    }

    pub(crate) fn link(&self) -> ferrule_link::Result<Link> {
        self.netlink().link(self.index())
    }

    pub(crate) fn change(&self, change: LinkChange) -> ferrule_link::Result<()> {
        self.netlink().set_link(self.index(), change)
    }

    pub(crate) fn join(&self, group: Mac) -> Result<()> {
        Ok(self.local.socket.join(group)?)
    }

    /// Sends packets that the card is to finish.
    pub(crate) fn send_unfinished(&self, packets: &[Unfinished]) -> Result<()> {
        let socket = self.netns().run(|| PacketSocket::open(self.index()))??;
        socket.take_unfinished()?;
        for Unfinished(packet) in packets {
            ensure!(socket.send(packet)?, "{} could not send a test packet", self.label);
        }
        Ok(())
    }

    /// The same link `count` times over. All that comes in on one receive queue goes to one of them.
    pub(crate) fn queues(&self, count: u32) -> Result<Vec<Self>> {
        let name = self.link()?.name;
        let listen = |_| {
            let listener = self.neighbour(&name)?;
            listener.local.socket.share_by_queue()?;
            Ok(listener)
        };
        (0..count).map(listen).collect()
    }
}
