//! Where the plugin looks, and what it opens for one call.

use std::path::PathBuf;

use ferrule_cni::log::Log;
use ferrule_cni::{Attachment, Request, files};
use ferrule_link::Netlink;
use ferrule_pci::{Sysfs, device_info};

use crate::config::log;
use crate::error::{Result, Step};
use crate::store::Store;
use crate::store::record::Record;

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

/// What every step of one call needs.
pub(crate) struct Context<'a> {
    pub sriov: &'a Sriov,
    pub store: Store<'a>,
    /// A socket in the host's namespace.
    pub host: Netlink,
    pub boot_id: String,
    pub log: Log,
    /// The call being served. The operator's tool has none.
    pub request: Option<&'a Request>,
    /// What that call is about. GC and STATUS have none.
    pub attachment: Option<&'a Attachment>,
    pub cni_path: &'a [PathBuf],
}

impl<'a> Context<'a> {
    pub(crate) fn for_call(
        sriov: &'a Sriov,
        request: &'a Request,
        attachment: Option<&'a Attachment>,
    ) -> Result<Self> {
        let log = log::open(request, attachment);
        Ok(Self { log, request: Some(request), attachment, ..Self::new(sriov, &request.path)? })
    }

    /// One that serves no runtime's call, and logs nothing.
    pub(crate) fn new(sriov: &'a Sriov, cni_path: &'a [PathBuf]) -> Result<Self> {
        Ok(Self {
            sriov,
            store: Store::new(&sriov.state_dir),
            host: Netlink::open().step("reach the kernel")?,
            boot_id: files::boot_id()?,
            log: Log::off(),
            request: None,
            attachment: None,
            cni_path,
        })
    }

    /// The call being served, if it is about the record's network.
    pub(crate) fn request_for(&self, record: &Record) -> Option<&'a Request> {
        self.request.filter(|request| request.name == record.network)
    }

    /// What the call is about, if that is the record's attachment.
    pub(crate) fn attachment_of(&self, record: &Record) -> Option<&'a Attachment> {
        self.attachment.filter(|attachment| record.is_of(attachment))
    }
}
