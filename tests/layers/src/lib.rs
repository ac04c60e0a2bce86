//! Keeps crates and modules in their layers. Every function panics on a source that it cannot read.
//!
//! A crate lists its top-level modules in its `Cargo.toml`, one layer to a line and the highest
//! first. `lib` or `main` is the root file.
//!
//! ```toml
//! [package.metadata.ferrule]
//! layers = [
//!     "lib",
//!     "verbs",
//!     "config store",
//!     "error",
//! ]
//! ```
//!
//! - No module imports one on a higher line.
//! - At no depth do the files and folders of one folder import each other in a cycle. The folder's
//!   own `mod.rs` counts as one of them, so what its children share belongs in a child.
//! - An import is a `use`, a re-export or a path in the code. It leads through re-exports to the
//!   module that defines the item, but not through `pub use x::*`. Test code is left out.
//! - Dependencies between crates point down, and netlink and kube have one user each.

mod modules;
mod rules;
mod source;
mod workspace;

pub use rules::{dependency_faults, module_faults};
pub use workspace::{Crate, crates};
