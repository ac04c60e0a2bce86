//! Requests and their replies, one exchange at a time.
//!
//! This takes the place of rtnetlink's connection, which drops a reply that is over 64 KiB or has
//! one attribute that it cannot decode, and loses the kernel's text from a refusal.

use std::sync::{Mutex, PoisonError};

use netlink_packet_route::RouteNetlinkMessage;
use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_MULTIPART, NLM_F_REQUEST, NLMSG_DONE,
    NLMSG_ERROR, NetlinkHeader, NetlinkMessage, NetlinkPayload, NetlinkSerializable,
};
use rtnetlink::sys::protocols::NETLINK_ROUTE;

use crate::transport::{self, EthtoolCommand, Transport};
use crate::{Error, Netns, Result, wire};

/// A dump is repeated when the table changed under it, which a busy node does in bursts.
const DUMP_ATTEMPTS: usize = 50;

/// An rtnetlink socket. It stays in the namespace where it was opened, and keeps that alive.
#[derive(Debug)]
pub struct Netlink {
    transport: Box<dyn Transport>,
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
        #[cfg(feature = "stand-in")]
        if let Some(socket) = crate::stand_in::Socket::open() {
            return Ok(Self::over(socket));
        }
        transport::open(NETLINK_ROUTE).map(Self::over)
    }

    /// Opens a socket in `netns`.
    pub fn open_in(netns: &Netns) -> Result<Self> {
        netns.run(Self::open)?
    }

    pub(crate) fn over(transport: impl Transport + 'static) -> Self {
        Self { transport: Box::new(transport), exchange: Mutex::default() }
    }

    /// Sends the ethtool command `number` with these further words, and gives the answer's.
    pub(crate) fn ethtool(&self, link: &str, number: u32, words: &[u32]) -> Result<Vec<u32>> {
        let mut command: EthtoolCommand = [0; _];
        command[0] = number;
        command[1..].iter_mut().zip(words).for_each(|(slot, word)| *slot = *word);
        self.transport.ethtool(link, &mut command).map(|()| command[1..].into())
    }

    /// Sends a request that changes something, and waits for its acknowledgement.
    pub(crate) fn change(&self, request: impl NetlinkSerializable, flags: u16) -> Result<()> {
        self.exchange(request, flags | NLM_F_ACK, |_| ())
    }

    /// Asks for one object.
    pub(crate) fn get<T>(
        &self,
        request: impl NetlinkSerializable,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let mut found = None;
        self.exchange(request, 0, |message| found = parse(message.payload()))?;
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
                interrupted |= message.flags() & NLM_F_DUMP_INTR != 0;
                if message.message_type() != NLMSG_DONE {
                    rows.extend(parse(message.payload()));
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
        request: impl NetlinkSerializable,
        flags: u16,
        mut each: impl FnMut(&wire::Message),
    ) -> Result<()> {
        let mut exchange = self.exchange.lock().unwrap_or_else(PoisonError::into_inner);
        let Exchange { sequence, datagram } = &mut *exchange;
        *sequence = sequence.wrapping_add(1);
        self.transport.send(&encode(request, flags, *sequence))?;
        // What is left of an exchange that failed has an earlier number.
        let is_reply = |message: &wire::Message| message.sequence_number() == *sequence;
        loop {
            self.transport.receive(datagram)?;
            for message in wire::messages(datagram).filter(is_reply) {
                if message.message_type() == NLMSG_ERROR {
                    return wire::status(&message);
                }
                each(&message);
                if message.message_type() == NLMSG_DONE {
                    return wire::status(&message);
                }
                if message.flags() & NLM_F_MULTIPART == 0 {
                    return Ok(());
                }
            }
        }
    }
}

fn encode(request: impl NetlinkSerializable, flags: u16, sequence: u32) -> Vec<u8> {
    let payload = NetlinkPayload::InnerMessage(request);
    let mut message = NetlinkMessage::new(NetlinkHeader::default(), payload);
    message.header.flags = NLM_F_REQUEST | flags;
    message.header.sequence_number = sequence;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}
