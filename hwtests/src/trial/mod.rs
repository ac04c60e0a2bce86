//! One check's turn on the rig: what it can do, and the evidence that it leaves.

mod check;
mod pod;
mod series;
mod state;
mod traffic;
mod verdict;

pub(crate) use check::{Check, Need};
pub(crate) use pod::{Pod, Tenant};
pub(crate) use state::{Bench, Trial, milliseconds};
pub(crate) use traffic::TIMEOUT;
pub(crate) use verdict::{Step, Stop};
