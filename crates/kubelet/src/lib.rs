//! The kubelet's gRPC interfaces, both sides of each, and its record of which pod holds which device.

mod checkpoint;
mod dir;
mod error;
mod holders;

use std::collections::BTreeMap;
use std::path::Path;

pub use checkpoint::Checkpoint;
pub use dir::KubeletDir;
pub use error::Error;
pub use holders::{PodDevices, PodResources};
use tonic::transport::{Channel, Endpoint};

/// A pod's device ids by resource name. Each list is sorted and has no repeats.
pub type Devices = BTreeMap<String, Vec<String>>;

/// The device plugin API.
#[allow(missing_docs, reason = "generated")]
pub mod device_plugin {
    /// The version that a plugin registers with.
    pub const VERSION: &str = "v1beta1";
    /// The health of a device that may be allocated.
    pub const HEALTHY: &str = "Healthy";
    /// The health of a device that counts as capacity but may not be allocated.
    pub const UNHEALTHY: &str = "Unhealthy";

    tonic::include_proto!("v1beta1");
}

/// The handshake by which the kubelet's plugin watcher learns what a socket is for.
#[allow(missing_docs, reason = "generated")]
pub mod plugin_registration {
    /// The type that a device plugin reports.
    pub const DEVICE_PLUGIN: &str = "DevicePlugin";

    tonic::include_proto!("pluginregistration");
}

/// The pod-resources API. [`PodResources`] is the client to use.
#[allow(missing_docs, reason = "generated")]
pub mod pod_resources {
    tonic::include_proto!("v1");
}

/// Opens a gRPC channel to a Unix socket. The caller sets the deadline.
pub async fn connect(socket: &Path) -> Result<Channel, Error> {
    let connect =
        async { Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect().await };
    connect
        .await
        .map_err(|error| Error::Connect { socket: socket.into(), cause: error::root_cause(&error) })
}

/// Adds `ids` to a resource. An init container shares its devices with later ones, hence repeats.
fn add_devices(devices: &mut Devices, resource: String, ids: impl IntoIterator<Item = String>) {
    let all = devices.entry(resource).or_default();
    all.extend(ids);
    all.sort();
    all.dedup();
}
