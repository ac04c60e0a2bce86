use std::path::{Path, PathBuf};

/// The kubelet's root folder, and where things are in it.
#[derive(Debug, Clone)]
pub struct KubeletDir {
    root: PathBuf,
    device_plugins: PathBuf,
}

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
        let root = root.into();
        Self { device_plugins: root.join("device-plugins"), root }
    }

    /// Moves the `device-plugins` folder to `dir`, if there is one. The kubelet keeps that folder
    /// under [`DEFAULT`](Self::DEFAULT) whatever its `--root-dir`.
    #[must_use]
    pub fn with_device_plugins(self, dir: Option<&Path>) -> Self {
        Self { device_plugins: dir.map_or(self.device_plugins, Into::into), ..self }
    }

    /// Where plugins that call `Register` put their sockets.
    pub fn device_plugins(&self) -> PathBuf {
        self.device_plugins.clone()
    }

    /// Where the plugin watcher looks for sockets.
    pub fn plugins_registry(&self) -> PathBuf {
        self.root.join("plugins_registry")
    }

    /// The folder that the kubelet leaves to the plugin of this name.
    pub fn plugin(&self, name: &str) -> PathBuf {
        self.root.join("plugins").join(name)
    }

    /// The socket that serves `Register`.
    pub fn registration_socket(&self) -> PathBuf {
        self.device_plugins().join("kubelet.sock")
    }

    /// The socket that serves the pod-resources API.
    pub fn pod_resources_socket(&self) -> PathBuf {
        self.root.join("pod-resources/kubelet.sock")
    }

    /// The device manager's checkpoint.
    pub fn checkpoint(&self) -> PathBuf {
        self.device_plugins().join("kubelet_internal_checkpoint")
    }
}
