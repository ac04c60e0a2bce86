//! What one device brings to a container: device nodes, and a description of them.

use std::collections::BTreeMap;
use std::path::Path;

use ferrule_pci::Sysfs;

use crate::plan::Assignment;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct DeviceNode {
    pub container_path: String,
    pub host_path: String,
}

impl DeviceNode {
    pub(crate) const PERMISSIONS: &str = "rw";
}

/// Which of the device nodes that belong to no one device this machine has.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SharedNodes {
    pub vhost_net: bool,
    pub rdma_cm: bool,
}

impl SharedNodes {
    pub(crate) fn find(sysfs_root: &Path) -> Self {
        // A container's /dev lacks what was registered after it started, and sysfs lacks a module
        // that the first open of its node will load.
        let (sysfs, dev) = (Sysfs::new(sysfs_root), sysfs_root.join("../dev"));
        let exists = |name, node| sysfs.has_misc_device(name) || dev.join(node).exists();
        Self {
            vhost_net: exists("vhost-net", "vhost-net") && exists("tun", "net/tun"),
            rdma_cm: exists("rdma_cm", "infiniband/rdma_cm"),
        }
    }
}

/// One device's part. Its sections and keys are upstream's, which applications parse.
#[derive(Debug, Default)]
pub(super) struct Share {
    pub sections: BTreeMap<&'static str, BTreeMap<String, String>>,
    pub nodes: Vec<DeviceNode>,
}

impl Share {
    pub(super) fn of(assignment: &Assignment, shared: SharedNodes) -> Self {
        let Assignment { pool, device, grants, .. } = assignment;
        let mut share = Self::default();
        share.describe("generic", "deviceID", &device.id);
        share.sections.extend(pool.additional_info(device.address()).map(|pairs| ("extra", pairs)));

        if let Some(group) = device.wiring.vfio {
            share.grant("vfio", "mount", "/dev/vfio/vfio");
            let node = share.grant("vfio", "dev-mount", &format!("/dev/vfio/{}", group.number));
            if group.no_iommu {
                node.host_path = format!("/dev/vfio/noiommu-{}", group.number);
            }
        }
        if let Some(name) = &device.wiring.uio {
            share.grant("uio", "mount", &format!("/dev/{name}"));
        }
        if let Some(rdma) = device.wiring.rdma.as_ref().filter(|_| grants.rdma) {
            share.sections.entry("rdma").or_default();
            for name in
                rdma.nodes.iter().map(String::as_str).chain(shared.rdma_cm.then_some("rdma_cm"))
            {
                share.grant(
                    "rdma",
                    name.trim_end_matches(char::is_numeric),
                    &format!("/dev/infiniband/{name}"),
                );
            }
            if let Some(name) = rdma.names.first() {
                share.describe("rdma", "rdma_dev", name);
            }
        }
        if let Some(vdpa) = device.vdpa.as_ref().filter(|_| grants.vdpa) {
            share.sections.entry("vdpa").or_default();
            if let Some(name) = &vdpa.node {
                share.grant("vdpa", "mount", &format!("/dev/{name}"));
            }
        }
        if grants.vhost_net && shared.vhost_net {
            share.grant("vhost", "net-mount", "/dev/vhost-net");
            share.grant("vhost", "tun-mount", "/dev/net/tun");
        }
        share
    }

    /// The first value for a key stands.
    fn describe(&mut self, section: &'static str, key: &str, value: &str) {
        self.sections.entry(section).or_default().entry(key.into()).or_insert_with(|| value.into());
    }

    fn grant(&mut self, section: &'static str, key: &str, path: &str) -> &mut DeviceNode {
        self.describe(section, key, path);
        self.nodes.push_mut(DeviceNode { container_path: path.into(), host_path: path.into() })
    }
}
