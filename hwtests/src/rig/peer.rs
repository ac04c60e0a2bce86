//! The far end of the cable, in a namespace of its own so that the kernel cannot take a short cut.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use anyhow::{Context, Result};
use ferrule_link::{Errno, Link, LinkChange, Netlink, Netns};
use ipnet::IpNet;

use crate::wire::{Counters, Port};

const JUMBO_MTU: u32 = 9000;

pub(crate) struct Peer {
    pub port: Port,
    /// Its name and driver.
    pub description: String,
    home: Netns,
}

impl Peer {
    /// From the ranges for benchmarks (RFC 2544, RFC 5180).
    pub(crate) const ADDRESSES: [IpNet; 2] = [
        IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(198, 18, 0, 1)), 16),
        IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 1)), 64),
    ];

    pub(super) fn isolate(host: &Netlink, link: &Link) -> Result<Self> {
        let name = &link.name;
        let description = format!("{name} ({})", host.driver_info(name)?.driver);
        let (home, netns) = (Netns::current()?, Arc::new(Netns::anonymous()?));
        netns
            .run(|| fs::write("/proc/sys/net/ipv6/conf/default/accept_dad", "0"))?
            .context("the checks need IPv6, which this kernel has turned off")?;
        let counters = Counters::open(name)?;
        host.set_link(link.index, LinkChange::new().netns(&netns))
            .with_context(|| format!("cannot move the peer {name} to a namespace"))?;
        let port = Port::open(Port::PEER, netns, name)?.with_counters(counters);
        let peer = Self { port, description, home };
        // It must take any frame, and be able to send one that is too large for a VF.
        let mtu = link.max_mtu.map_or(link.mtu, |most| most.min(JUMBO_MTU));
        peer.port.change(LinkChange::new().mtu(mtu).promiscuous(true))?;
        peer.raise().map(|()| peer)
    }

    /// Sets it up, with the addresses that going down loses.
    pub(crate) fn raise(&self) -> Result<()> {
        self.port.change(LinkChange::new().up(true))?;
        for address in Self::ADDRESSES {
            match self.port.netlink.add_address(self.port.index, address) {
                Err(error) if error.errno() == Some(Errno::EXIST) => {}
                added => added?,
            }
        }
        Ok(())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // If this fails, the end of the namespace does the same a little later.
        let _ = self.port.change(LinkChange::new().netns(&self.home));
    }
}
