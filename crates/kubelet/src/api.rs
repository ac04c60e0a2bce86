//! The messages, clients and servers that are generated from `proto/`.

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

/// The API of a driver of Dynamic Resource Allocation.
#[allow(missing_docs, reason = "generated")]
pub mod dra {
    /// The version that a driver registers with.
    pub const VERSION: &str = "v1.DRAPlugin";

    tonic::include_proto!("k8s.io.kubelet.pkg.apis.dra.v1");
}

/// The handshake by which the kubelet's plugin watcher learns what a socket is for.
#[allow(missing_docs, reason = "generated")]
pub mod plugin_registration {
    /// The type that a device plugin reports.
    pub const DEVICE_PLUGIN: &str = "DevicePlugin";
    /// The type that a driver of Dynamic Resource Allocation reports.
    pub const DRA_PLUGIN: &str = "DRAPlugin";

    tonic::include_proto!("pluginregistration");
}

/// The pod-resources API. [`PodResources`](crate::PodResources) is the client to use.
#[allow(missing_docs, reason = "generated")]
pub mod pod_resources {
    tonic::include_proto!("v1");
}
