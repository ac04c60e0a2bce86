//! Every request that Ferrule makes to the Kubernetes API server.
//!
//! [`Client`] has a method for each, and fails promptly, which suits an operator's command.
//! A CNI plugin uses [`RetryingClient`], which outlasts a restart of the server and a renewal of
//! its token, since a pod's start hangs on the answer.

mod client;
mod connect;
mod credentials;
mod error;
mod event;
mod network;
mod objects;
mod pod;
mod proxy;
mod retry;
mod tls;

pub use client::{Client, context_namespace};
pub use connect::use_built_in_resolvers;
pub use error::Error;
pub use event::Event;
pub use http::StatusCode;
pub use network::{Definition, Network2018};
pub use objects::Objects;
pub use pod::{Pod, PodSummary};
pub use retry::RetryingClient;
