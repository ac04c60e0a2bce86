//! What the parts of the process share.

use std::fmt::Display;
use std::sync::Arc;

use ferrule_cni::log::{Level, Log};
use ferrule_kubelet::KubeletDir;
use ferrule_pci::Sysfs;
use tokio::sync::{Notify, watch};

use crate::allocation::SharedNodes;
use crate::flags::Flags;
use crate::plan::holders::RecentAllocations;

const DEBUG_VERBOSITY: u32 = 4;

pub(crate) struct Context {
    pub flags: Flags,
    pub log: Log,
    pub sysfs: Sysfs,
    pub kubelet: KubeletDir,
    pub recent: RecentAllocations,
    /// Asks for the node to be looked at again.
    pub rescan: Notify,
    /// Marks a change beside the config or in the kubelet's folders.
    pub files_changed: watch::Sender<()>,
}

impl Context {
    pub(crate) fn new(flags: Flags) -> Arc<Self> {
        let level = if flags.verbosity < DEBUG_VERBOSITY { Level::Info } else { Level::Debug };
        let file = flags.log_file().filter(|_| flags.dry_run.is_none());
        Arc::new(Self {
            log: Log::new(level, "sriovdp", file.as_deref(), true),
            sysfs: Sysfs::new(&flags.sysfs_root),
            kubelet: KubeletDir::new(&flags.kubelet_dir),
            recent: RecentAllocations::default(),
            rescan: Notify::new(),
            files_changed: watch::Sender::new(()),
            flags,
        })
    }

    pub(crate) fn shared_nodes(&self) -> SharedNodes {
        // A container's /dev lacks what was registered after it started, and sysfs lacks a module
        // that the first open of its node will load.
        let exists = |name, node| {
            self.sysfs.has_misc_device(name)
                || self.flags.sysfs_root.join("../dev").join(node).exists()
        };
        SharedNodes {
            vhost_net: exists("vhost-net", "vhost-net") && exists("tun", "net/tun"),
            rdma_cm: exists("rdma_cm", "infiniband/rdma_cm"),
        }
    }
}

/// Logs a failure that is being retried once, and again only when it changes.
#[derive(Default)]
pub(crate) struct LogOnce(Option<String>);

impl LogOnce {
    pub(crate) fn error(&mut self, log: &Log, text: impl Display) {
        let text = format!("{text:#}");
        if self.0.as_ref() != Some(&text) {
            log.error(&text);
            self.0 = Some(text);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0 = None;
    }

    pub(crate) fn check<T>(&mut self, log: &Log, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.error(log, error)).inspect(|_| self.clear()).ok()
    }
}
