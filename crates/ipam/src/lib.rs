//! host-local address management, in process and on the reference plugin's own store.
//!
//! A [`Pool`] is a config's ranges on this node, and a [`Store`] is the folder of their leases.
//! The type `node-ranges` is host-local with a share of the ranges for each node.

mod config;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod lock;
mod nodes;
mod pool;
mod range;
mod resolv;
mod store;

pub use config::{HOST_LOCAL, NODE_RANGES, serves};
pub use lock::Lock;
pub use nodes::NODE_NAME_FILE;
pub use pool::{LeaseError, Pool};
pub use store::{DEFAULT_DATA_DIR, Lease, Owner, Store};
