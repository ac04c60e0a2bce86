//! The kubelet's gRPC interfaces, both sides of each, and its record of which pod holds which device.

mod api;
mod channel;
mod checkpoint;
mod claims;
mod devices;
mod dir;
mod error;
mod holders;

pub use api::{device_plugin, dra, plugin_registration, pod_resources};
pub use channel::connect;
pub use checkpoint::Checkpoint;
pub use claims::{
    ClaimRecord, ClaimStore, ClaimedDevice, ClaimedNetwork, DRA_DRIVER, Offer, Rebinding,
};
pub use devices::Devices;
pub use dir::KubeletDir;
pub use error::Error;
pub use holders::{PodDevices, PodResources};
