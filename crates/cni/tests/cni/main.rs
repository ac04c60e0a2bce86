//! Both sides of the protocol, and the types between them.

mod liveness;
mod plugin;
mod released;
mod runner;
mod types;
