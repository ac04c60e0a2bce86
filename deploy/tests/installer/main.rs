//! The real binary, as `ferrule` and as upstream's entry points, on a node made of scratch folders.

mod binaries;
mod config;
mod neighbours;
mod node;
mod released;
mod retries;
mod thick;
mod uninstall;
mod whereabouts;
