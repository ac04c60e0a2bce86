//! The real binary, with scripts for delegates and a scripted API server. Namespaces take root.

mod api;
mod claims;
mod devices;
mod files;
mod limits;
mod node;
mod overlap;
mod released;
mod runtime;
mod runtimes;
mod server;
mod teardown;
mod turns;
mod warnings;
