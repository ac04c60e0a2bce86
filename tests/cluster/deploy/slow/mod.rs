//! What takes minutes under emulation.

mod ansible;
mod bond;
mod chart;
mod dra;
mod hot_plug;
pub(crate) mod image_swap;
mod manifests;
mod policies;
mod reboot;
mod rolling;
pub(crate) mod thick;
mod token;
