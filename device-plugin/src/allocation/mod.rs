//! What a container gets with its devices.

pub(crate) mod cdi;
pub(crate) mod device_info;
pub(crate) mod preference;
mod share;

pub(crate) use share::{Share, SharedNodes, for_container};
