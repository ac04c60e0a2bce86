//! What a container gets with its devices: device nodes, and variables that describe them.

use std::collections::BTreeMap;

use ferrule_kubelet::device_plugin::{ContainerAllocation, DeviceNode};

use crate::plan::Assignment;

/// Which of the device nodes that belong to no one device this machine has.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SharedNodes {
    pub vhost_net: bool,
    pub rdma_cm: bool,
}

/// One device's part. Its sections and keys are upstream's, which applications parse.
#[derive(Debug, Default)]
pub(crate) struct Share {
    sections: BTreeMap<&'static str, BTreeMap<String, String>>,
    pub nodes: Vec<DeviceNode>,
}

impl Share {
    pub(crate) fn of(assignment: &Assignment, shared: SharedNodes) -> Self {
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
        self.nodes.push_mut(DeviceNode {
            container_path: path.into(),
            host_path: path.into(),
            permissions: "rw".into(),
        })
    }
}

/// The variables and device nodes for these devices of one resource, in the order asked for.
pub(crate) fn for_container(resource: &str, shares: &[(&str, Share)]) -> ContainerAllocation {
    let variable = format!("PCIDEVICE_{resource}").replace(['.', '/'], "_").to_uppercase();
    let ids: Vec<_> = shares.iter().map(|&(id, _)| id).collect();
    let info: BTreeMap<_, _> = shares.iter().map(|(id, share)| (id, &share.sections)).collect();
    let info = escape_as_go(&serde_json::json!(info).to_string());

    let mut devices: Vec<DeviceNode> = Vec::new();
    for node in shares.iter().flat_map(|(_, share)| &share.nodes) {
        if !devices.contains(node) {
            devices.push(node.clone());
        }
    }
    let envs = [(format!("{variable}_INFO"), info), (variable, ids.join(","))].into();
    ContainerAllocation { envs, devices, ..ContainerAllocation::default() }
}

/// Go's encoder also escapes what is unsafe in HTML and JavaScript.
fn escape_as_go(json: &str) -> String {
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json.to_owned(), |json, c| json.replace(c, &format!("\\u{:04x}", u32::from(c))))
}
