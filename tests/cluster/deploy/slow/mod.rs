//! What takes minutes under emulation.

mod ansible;
mod bond;
mod chart;
pub(crate) mod image_swap;
mod manifests;
mod policies;
mod reboot;
mod rolling;
mod token;
