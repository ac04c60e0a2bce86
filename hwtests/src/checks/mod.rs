//! The checks. To add one, write a function over a `Trial` and give it a row in [`CHECKS`].

mod bond;
mod catalogue;
mod cleanup;
mod counters;
mod dpdk;
mod filtering;
mod fixtures;
mod full_stack;
mod kernel_log;
mod link;
mod load;
mod offloads;
mod pools;
mod preflight;
mod rate;
mod rdma;
mod reset;
mod selection;
mod switchdev;
mod tagging;
mod throughput;
mod traffic;
mod waivers;

pub(crate) use catalogue::CHECKS;
pub(crate) use selection::{claimed, select};
pub(crate) use waivers::waivers;
