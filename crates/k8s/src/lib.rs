//! Every request that Ferrule makes to the Kubernetes API server.
//!
//! [`Client`] has a method for each, and fails promptly, which suits an operator's command.
//! A CNI plugin uses [`RetryingClient`], which outlasts a restart of the server and a renewal of
//! its token, since a pod's start hangs on the answer. It may go through the [`Relay`] of the node's
//! agent, which has a connection open.

mod agent;
mod claims;
mod client;
mod connect;
mod credentials;
mod error;
mod event;
mod network;
mod objects;
mod pod;
mod pod_claims;
mod proxy;
mod relay;
mod retry;
mod slices;
mod tls;
mod watch;

pub use claims::{Allocated, Claim};
pub use client::{Client, context_namespace};
pub use connect::use_built_in_resolvers;
pub use error::Error;
pub use event::Event;
pub use http::StatusCode;
pub use network::{Definition, Network2018};
pub use objects::Objects;
pub use pod::{Pod, PodSummary};
pub use pod_claims::ClaimUse;
pub use relay::Relay;
pub use retry::RetryingClient;
pub use slices::{Slice, watch_slice_deletions};
pub use watch::{PodChange, watch_pods};
