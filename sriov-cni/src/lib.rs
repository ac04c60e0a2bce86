//! A CNI plugin that gives a pod an SR-IOV virtual function, and always gets it back.
//!
//! ADD writes a record of the device's state before it changes anything. One routine undoes a
//! record, whether a failed ADD, DEL, GC or the device's next ADD calls it. Records and locks are
//! those of the Go sriov-cni, so either plugin can release what the other attached.
//!
//! [`Sriov`] is the plugin, and also lets an operator's tool list and release attachments.

mod admin;
mod attachment;
mod config;
mod context;
mod device;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod ipam;
mod store;
mod verbs;

use std::path::PathBuf;

use ferrule_cni::{AddResult, Attachment, Error, Plugin, Request, ValidAttachment};
use ferrule_pci::{Sysfs, device_info};

pub use admin::Summary;
pub use config::differences::go_differences;

use attachment::cleanup;
use context::Node;
use verbs::{add, check, del, status};

/// The plugin, with the places where it looks. The default is a node's.
#[derive(Debug, Clone)]
pub struct Sriov {
    /// Records, locks and the file `node-name`.
    pub state_dir: PathBuf,
    /// Where devices are looked up.
    pub sysfs: Sysfs,
    /// The device plugin's files, which mark the VFs that are the kubelet's to give.
    pub device_info_dir: PathBuf,
}

impl Default for Sriov {
    fn default() -> Self {
        Self {
            state_dir: "/var/lib/cni/sriov".into(),
            sysfs: Sysfs::default(),
            device_info_dir: device_info::PLUGIN_DIR.into(),
        }
    }
}

impl Sriov {
    /// Runs one verb. Its error gets the network's name and is logged here, once.
    async fn serve<T>(
        &self,
        request: &Request,
        attachment: Option<&Attachment>,
        verb: impl AsyncFnOnce(&Node) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let node =
            Node::open(self, config::log(request, attachment), Some(request), &request.path)?;
        let node = Node { attachment, ..node };
        verb(&node).await.map_err(|error| {
            node.log.error(&error);
            match &request.name {
                Some(name) => error.context(format_args!("network {name}")),
                None => error,
            }
        })
    }
}

impl Plugin for Sriov {
    const ABOUT: &str = concat!("Ferrule SR-IOV CNI plugin ", env!("CARGO_PKG_VERSION"));

    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult, Error> {
        self.serve(request, Some(attachment), async |node| {
            add::add(node, request, attachment).await
        })
        .await
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        self.serve(request, Some(attachment), async |node| {
            del::del(node, request, attachment).await
        })
        .await
    }

    async fn check(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        self.serve(request, Some(attachment), async |node| {
            check::check(node, request, attachment).await
        })
        .await
    }

    async fn gc(&self, request: &Request, valid: &[ValidAttachment]) -> Result<(), Error> {
        self.serve(request, None, async |node| cleanup::gc(node, request, valid).await).await
    }

    async fn status(&self, request: &Request) -> Result<(), Error> {
        self.serve(request, None, async |node| status::status(node, request).await).await
    }
}
