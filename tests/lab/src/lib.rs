//! A virtual lab: emulated SR-IOV cards, their real drivers, and a real Kubernetes.
//!
//! A test takes the lab with [`Lab::vm`], [`Lab::api`] or [`Lab::cluster`], and runs shell commands on
//! its [`Host`]s. As in any test helper, a failure is a panic that says what was being done.

mod agent;
mod cli;
mod console;
mod demo;
mod failure;
mod host;
mod kubernetes;
mod lab;
mod layout;
mod nic_tools;
mod node;
mod step;
mod supervisor;
mod wait;

pub use agent::Output;
pub use cli::main;
pub use host::{Host, quote};
pub use kubernetes::{IMAGE, nad, pod};
pub use lab::Lab;
pub use layout::{binaries, checkout, peers};
pub use node::Node;
pub use wait::wait_for;
