//! Policies: making VFs, and giving each its driver and its MTU.
//!
//! Nothing is remembered that a restart needs. Each round reads the PFs and works out what is left
//! to do, so a start, a new config and a kill halfway are all one case.
//!
//! | Module | Job |
//! |---|---|
//! | `provisioner` | Reads the node, and runs each PF's job on a thread of its own |
//! | `decide` | Finds the policies that count on each PF |
//! | `progress` | Says which of a PF's VFs to withdraw, and when its job may start |
//! | `round` | Holds what those two go by, and what they decide |
//! | `target` | Merges the policies that name one PF |
//! | `steps` | Lists the writes that lead from a PF to its target, and runs them in order |
//! | `card` | Reads a real PF, and makes those writes |
//! | `report` | Tells how each policy stands |
//! | `pf` | Holds the facts about one PF |

mod card;
mod decide;
#[cfg(test)]
mod model;
mod pf;
mod progress;
mod provisioner;
mod report;
mod round;
mod steps;
mod target;
#[cfg(test)]
mod tests;

pub(crate) use provisioner::Provisioner;
pub(crate) use report::{Report, State};
pub use report::{Unapplied, unapplied_policies};
