//! Test frames, and the ports that send and capture them.

mod disguise;
mod errors;
mod frame;
pub(crate) mod pcap;
mod port;
mod socket;

pub(crate) use errors::{Counters, Errors};
pub(crate) use frame::{BROADCAST, Mark, Packet, Tag, is_own_mac, own_mac};
pub(crate) use port::{Flow, Port};
