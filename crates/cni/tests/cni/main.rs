//! Both sides of the protocol, and the types between them.

mod plugin;
mod runner;
mod types;
