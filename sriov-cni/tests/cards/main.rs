//! The whole plugin on a model of each driver, behind `link`'s transport. These need root.
//!
//! The models follow Linux 6.12's source, and only igb's has been compared with a real driver.

mod card;
mod drivers;
mod kernel;
mod node;
mod scenarios;
mod sequences;
mod transcript;
mod wire;
