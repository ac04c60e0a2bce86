//! Test frames, and the ports that send and capture them.

mod errors;
mod frame;
pub(crate) mod pcap;
mod port;
mod socket;

pub(crate) use errors::{Counters, Errors};
pub(crate) use frame::{BROADCAST, Mark, Packet, Tag};
pub(crate) use port::{Flow, Port};
