//! A sandbox's delegates, which are recorded before the first of them runs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ferrule_cni::liveness::{Evidence, Namespace};
use ferrule_cni::{Args, ContainerId, NetworkName, files};
use serde::{Deserialize, Serialize};

use crate::delegate::Delegate;

/// One sandbox's attachments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// The sandbox.
    pub container_id: ContainerId,
    /// Its attachments in the order of ADD. After a failed DEL, those that remain.
    pub delegates: Vec<Delegate>,
    /// The file is unreadable, so `delegates` has only what the cached results tell.
    pub damaged: bool,
    pub(crate) sandbox: Sandbox,
}

/// What ADD was called with, so that DEL can be run without the runtime.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Sandbox {
    /// The `name` of the multus config, since two may share a store.
    pub(crate) owner: Option<NetworkName>,
    pub(crate) netns: Option<PathBuf>,
    pub(crate) netns_inode: Option<u64>,
    pub(crate) boot_id: Option<String>,
    pub(crate) args: Args,
    pub(crate) path: Vec<PathBuf>,
}

impl Record {
    pub(crate) fn new(
        container_id: &ContainerId,
        sandbox: Sandbox,
        delegates: Vec<Delegate>,
    ) -> Self {
        Self { container_id: container_id.clone(), delegates, damaged: false, sandbox }
    }

    /// The pod's namespace and name.
    pub fn pod(&self) -> Option<(&str, &str)> {
        self.sandbox.args.get("K8S_POD_NAMESPACE").zip(self.sandbox.args.get("K8S_POD_NAME"))
    }

    /// The pod's UID.
    pub fn pod_uid(&self) -> Option<&str> {
        self.sandbox.args.get("K8S_POD_UID")
    }

    /// Whether `CNI_ARGS` name its pod. A UID counts only if both have one.
    pub(crate) fn is_of_pod(&self, args: &Args) -> bool {
        let pod = args.get("K8S_POD_NAMESPACE").zip(args.get("K8S_POD_NAME"));
        let uids = self.pod_uid().zip(args.get("K8S_POD_UID"));
        self.pod() == pod && uids.is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Whether the node has rebooted since ADD. Upstream's records do not tell.
    pub fn is_from_earlier_boot(&self) -> bool {
        self.sandbox
            .boot_id
            .as_ref()
            .is_some_and(|then| files::boot_id().is_ok_and(|now| now != *then))
    }

    /// The path that the sandbox's network namespace had at ADD.
    pub fn netns(&self) -> Option<&Path> {
        self.sandbox.netns.as_deref()
    }

    /// That path, if it still is this sandbox's namespace and not another's that has taken it.
    pub fn live_netns(&self) -> Option<&Path> {
        let netns = self.netns()?;
        let inode = netns.metadata().ok()?.ino();
        let is_same = match self.sandbox.netns_inode {
            Some(recorded) => recorded == inode && !self.is_from_earlier_boot(),
            // Upstream records neither. Runtimes name a namespace at random, but process IDs come round again.
            None => !netns.starts_with("/proc"),
        };
        is_same.then_some(netns)
    }

    /// What the record and the node show of whether the sandbox is dead. A caller adds what it
    /// knows of the runtime and the devices.
    pub fn evidence(&self) -> Evidence {
        let namespace = match self.netns() {
            None => Namespace::Unknown,
            Some(_) if self.live_netns().is_some() => Namespace::Present,
            // It may be the sandbox's process, or a later one with its ID.
            Some(path) if path.starts_with("/proc") && path.exists() => Namespace::Unknown,
            Some(_) => Namespace::Gone,
        };
        Evidence { earlier_boot: self.is_from_earlier_boot(), namespace, ..Evidence::default() }
    }
}
