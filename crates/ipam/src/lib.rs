//! host-local address management, in process and on the reference plugin's own store.
//!
//! A [`Pool`] is a config's ranges on this node, and a [`Store`] is the folder of their leases.
//! The type `node-ranges` is host-local with a share of the ranges for each node.

mod config;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod lock;
mod nodes;
mod pool;
mod range;
mod resolv;
mod store;

pub use lock::Lock;
pub use nodes::NODE_NAME_FILE;
pub use pool::{LeaseError, Pool};
pub use store::{DEFAULT_DATA_DIR, Lease, Owner, Store};

/// The `ipam.type` whose ranges are the same on every node.
pub const HOST_LOCAL: &str = "host-local";
/// The `ipam.type` that gives each node its own.
pub const NODE_RANGES: &str = "node-ranges";

/// Whether this crate serves the `ipam.type`.
pub fn serves(kind: &str) -> bool {
    matches!(kind, HOST_LOCAL | NODE_RANGES)
}

fn invalid(message: impl std::fmt::Display) -> ferrule_cni::Error {
    ferrule_cni::Error::new(ferrule_cni::Code::INVALID_CONFIG, message)
}
