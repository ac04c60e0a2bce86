//! Test frames, and the ports that send and capture them.

mod channel;
mod disguise;
mod errors;
mod frame;
mod interface;
pub(crate) mod ip;
mod local;
pub(crate) mod pcap;
mod port;
mod rdma;
pub(crate) mod remote;
mod server;
mod socket;

pub(crate) use channel::Channel;
pub(crate) use errors::{Counters, Errors};
pub(crate) use frame::{BROADCAST, Mark, Packet, Tag, is_own_mac, own_mac};
pub(crate) use interface::Interface;
pub(crate) use port::{Flow, Port};
pub(crate) use remote::Server;
