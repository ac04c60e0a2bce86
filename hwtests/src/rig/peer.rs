//! The far end of the cable: a port in a namespace of its own, so that the kernel cannot take a
//! short cut, or one that `hwtests peer` keeps so in another server.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use ferrule_link::{Errno, Link, LinkChange, Netlink, Netns};
use ipnet::IpNet;

use crate::process::Process;
use crate::wire::remote::{Remote, Request};
use crate::wire::{Channel, Counters, Interface, Port, Server};

const JUMBO_MTU: u32 = 9000;

pub(crate) struct Peer {
    /// Its name and driver, and its server if that is another.
    pub description: String,
    /// That server's name.
    pub host: Option<String>,
    place: Place,
}

enum Place {
    Here { interface: Interface, home: Netns, server: Mutex<Option<Process>> },
    There { port: Port, remote: Arc<Remote>, command: Option<Process> },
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
        let interface = Interface::counted(Port::PEER, netns, name, Some(counters))?;
        // It must take any frame, and be able to send one that is too large for a VF.
        let mtu = link.max_mtu.map_or(link.mtu, |most| most.min(JUMBO_MTU));
        let prepared = interface.change(LinkChange::new().mtu(mtu).promiscuous(true));
        let peer = Self {
            description,
            host: None,
            place: Place::Here { interface, home, server: Mutex::default() },
        };
        prepared?;
        peer.raise().map(|()| peer)
    }

    /// Runs the user's command, which must lead to an `hwtests peer`. What it says on standard
    /// error goes to the terminal alone, since it may name hosts and accounts.
    pub(super) fn reach(command: &str, interrupted: &AtomicBool) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut command = Process::spawn(&mut shell)?;
        let pipes = command.0.stdout.take().zip(command.0.stdin.take());
        let (input, output) = pipes.context("it has no pipes")?;
        let (remote, greeting) = Remote::connect(Channel::new(input, output), interrupted)?;
        let port = Port::remote(remote.clone(), greeting.mac);
        Ok(Self {
            description: format!("{} on {}", greeting.description, greeting.host),
            host: Some(greeting.host),
            place: Place::There { port, remote, command: Some(command) },
        })
    }

    pub(crate) fn port(&self) -> &Port {
        match &self.place {
            Place::Here { interface, .. } => interface,
            Place::There { port, .. } => port,
        }
    }

    /// Sets it up, with the addresses that going down loses.
    pub(crate) fn raise(&self) -> Result<()> {
        self.port().set_up(true)?;
        let Place::Here { interface, .. } = &self.place else { return Ok(()) };
        for address in Self::ADDRESSES {
            match interface.netlink().add_address(interface.index(), address) {
                Err(error) if error.errno() == Some(Errno::EXIST) => {}
                added => added?,
            }
        }
        Ok(())
    }

    /// Ends its last server, and starts this one on its IPv4 address or says what it lacks for that.
    pub(crate) fn serve(&self, wanted: Option<Server>) -> Result<Option<String>> {
        let (interface, server) = match &self.place {
            Place::There { remote, .. } => return remote.ask(&Request::Serve(wanted)),
            Place::Here { interface, server, .. } => (interface, server),
        };
        let mut running = server.lock().unwrap_or_else(PoisonError::into_inner);
        *running = None;
        let Some(wanted) = wanted else { return Ok(None) };
        let lack = wanted.lack(interface)?;
        if lack.is_none() {
            *running = Some(wanted.start(interface, Self::ADDRESSES[0].addr())?);
        }
        Ok(lack)
    }

    /// Has another server put its port back, and waits for its word.
    pub(super) fn dismiss(&mut self) -> Result<()> {
        let Place::There { remote, command, .. } = &mut self.place else { return Ok(()) };
        command.take().map_or(Ok(()), |_running| remote.ask(&Request::Finish))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // If these fail, the end of the namespace or of the connection does the same a little later.
        let _ = self.dismiss();
        if let Place::Here { interface, home, .. } = &self.place {
            let _ = interface.change(LinkChange::new().netns(home));
        }
    }
}
