//! One check's turn on the rig: what it can do, and the evidence that it leaves.

mod cable;
mod check;
mod crossing;
mod loss;
mod pod;
mod series;
mod state;
mod traffic;
mod verdict;

pub(crate) use check::{Check, Need};
pub(crate) use crossing::{Kind, OTHER_VLAN, VLAN};
pub(crate) use pod::{Pod, Tenant};
pub(crate) use state::{Bench, Trial, milliseconds};
pub(crate) use traffic::TIMEOUT;
pub(crate) use verdict::{Step, Stop};
