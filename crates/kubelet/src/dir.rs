use std::path::PathBuf;

/// The kubelet's root folder, and where things are in it.
#[derive(Debug, Clone)]
pub struct KubeletDir(PathBuf);

impl Default for KubeletDir {
    fn default() -> Self {
        Self::new(Self::DEFAULT)
    }
}

impl KubeletDir {
    /// The folder on most nodes.
    pub const DEFAULT: &str = "/var/lib/kubelet";

    /// The folder at `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    /// Where plugins that call `Register` put their sockets.
    pub fn device_plugins(&self) -> PathBuf {
        self.0.join("device-plugins")
    }

    /// Where the plugin watcher looks for sockets.
    pub fn plugins_registry(&self) -> PathBuf {
        self.0.join("plugins_registry")
    }

    /// The socket that serves `Register`.
    pub fn registration_socket(&self) -> PathBuf {
        self.device_plugins().join("kubelet.sock")
    }

    /// The socket that serves the pod-resources API.
    pub fn pod_resources_socket(&self) -> PathBuf {
        self.0.join("pod-resources/kubelet.sock")
    }

    /// The device manager's checkpoint.
    pub fn checkpoint(&self) -> PathBuf {
        self.device_plugins().join("kubelet_internal_checkpoint")
    }
}
