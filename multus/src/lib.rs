//! A CNI plugin that attaches a pod to several networks, each through that network's own plugins.
//!
//! ADD first makes a plan: it reads the pod, its networks and its devices, and refuses what cannot
//! work. It then writes a [`Record`] of the delegates and runs them in order. One routine undoes
//! a record, for a failed ADD, DEL, GC and [`Store::release`], and it needs only the disk.
//!
//! [`Multus`] takes the call as values and keeps no state in memory, so a daemon can serve it too.
//! It also changes the networks of a running pod, by [its annotation](Multus::follow_annotation) or
//! for a [`Delegation`].
//!
//! To follow one ADD, start at `verbs/add.rs`. `Cargo.toml` lists the modules by layer.

mod admin;
mod attach;
mod config;
mod default_route;
mod delegate;
mod error;
mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod network_status;
mod plan;
mod pod;
mod publish;
mod readiness;
mod release;
mod selection;
mod sequence;
mod state;
mod sweep;
mod verbs;

pub use admin::annotation_warnings;
pub use config::{Config, SHIM};
pub use delegate::{Delegate, Device};
pub use network_status::NETWORK_STATUS_ANNOTATION;
pub use selection::{DEFAULT_NETWORK_ANNOTATION, NETWORKS_ANNOTATION, Selection, parse_networks};
pub use state::{Record, Store};
pub use verbs::{Delegation, Multus};
