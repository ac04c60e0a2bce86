//! The checks. To add one, write a function over a `Trial` and give it a row in [`CHECKS`].

mod catalogue;
mod cleanup;
mod dpdk;
mod filtering;
mod fixtures;
mod kernel_log;
mod link;
mod load;
mod pools;
mod preflight;
mod rate;
mod reset;
mod selection;
mod tagging;
mod throughput;
mod traffic;
mod waivers;

pub(crate) use catalogue::CHECKS;
pub(crate) use selection::{claimed, select};
pub(crate) use waivers::waivers;
