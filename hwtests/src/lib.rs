//! Proves on the wire what an SR-IOV NIC does.
//!
//! A run borrows a card and a peer port (`rig`), and gives each of its `checks` a `trial` on them.
//! A trial runs the programs under test from outside (`plugin`), sends and captures frames (`wire`)
//! and keeps the evidence, from which the verdict and the `report` follow.

mod checks;
mod cli;
mod folder;
mod handover;
mod lines;
mod options;
mod plugin;
mod process;
mod redact;
mod report;
mod rig;
mod run;
#[cfg(test)]
mod seeded;
mod terminal;
mod trial;
mod wait;
mod wire;

pub use cli::main;
