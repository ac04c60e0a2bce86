//! The real binary, as `ferrule` and as upstream's entry points, on a node made of scratch folders.

mod binaries;
mod config;
mod node;
mod released;
mod uninstall;
