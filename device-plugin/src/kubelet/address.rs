//! Where a resource's socket goes, which also decides how the kubelet learns of it.

use std::path::PathBuf;

use clap::ValueEnum;
use ferrule_kubelet::KubeletDir;

use crate::text::shorten;

/// The size of `sun_path`, less its NUL.
const MAX_SOCKET_PATH: usize = 107;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// `watcher` if the kubelet has a plugins_registry folder, else `direct`
    Auto,
    /// The kubelet finds the sockets in plugins_registry
    Watcher,
    /// The sockets are in device-plugins, and the plugin calls the kubelet
    Direct,
}

/// The kubelet's folder, and which part of it to use.
pub(crate) struct Placement {
    pub dir: KubeletDir,
    /// The same folder as the kubelet sees it.
    pub host_dir: KubeletDir,
    mode: Mode,
}

pub(super) struct Address {
    /// The kubelet will not find the socket unless it is called.
    pub is_direct: bool,
    pub file_name: String,
    pub path: PathBuf,
    /// As the kubelet sees it.
    pub host_path: PathBuf,
}

impl Placement {
    pub(crate) fn new([dir, host_dir]: [KubeletDir; 2], mode: Mode) -> Self {
        Self { dir, host_dir, mode }
    }

    /// Ask anew for each socket: a kubelet that starts may make the folder that `Auto` looks for.
    pub(super) fn address(&self, resource: &str) -> Address {
        let is_direct = match self.mode {
            Mode::Auto => !self.dir.plugins_registry().is_dir(),
            Mode::Watcher => false,
            Mode::Direct => true,
        };
        let folder =
            if is_direct { KubeletDir::device_plugins } else { KubeletDir::plugins_registry };
        let (dir, host_dir) = (folder(&self.dir), folder(&self.host_dir));
        let taken = dir.as_os_str().len().max(host_dir.as_os_str().len()) + "/.sock".len();
        let file_name =
            shorten(&resource.replace('/', "_"), MAX_SOCKET_PATH.saturating_sub(taken)) + ".sock";
        let (path, host_path) = (dir.join(&file_name), host_dir.join(&file_name));
        Address { is_direct, file_name, path, host_path }
    }
}
