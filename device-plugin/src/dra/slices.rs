//! Devices as ResourceSlices have them. The names are dra-driver-sriov's, and Kubernetes' standard ones.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use ferrule_pci::{PciAddress, Sysfs};
use serde_json::{Value, json};

use crate::device::{Fact, LinkType};
use crate::plan::Assignment;
use crate::text::shorten;

/// Kubernetes allows 128, and half of that with some of its features.
const SLICE_SIZE: u32 = 64;
/// Leaves room for the rest of a slice's name.
const MAX_NODE_NAME: usize = 200;

/// A device stays in the slice of its PF and its number, so that its change touches no other slice.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Layout(pub BTreeMap<Place, Vec<Entry>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pf: PciAddress,
    part: u32,
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub(super) struct Entry {
    pub id: String,
    /// One that is unhealthy belongs to the pool, and is left out of the slice.
    is_published: bool,
    resource: String,
    vendor: u16,
    model: u16,
    pf_name: Option<String>,
    index: Option<u32>,
    link_type: &'static str,
    has_rdma: bool,
    numa_node: Option<u32>,
}

/// A DNS label.
pub(super) fn device_name(id: &str) -> String {
    id.replace([':', '.'], "-")
}

impl Layout {
    pub(super) fn of(listed: &[&Assignment], is_published: impl Fn(&Assignment) -> bool) -> Self {
        let mut slices = BTreeMap::<_, Vec<_>>::new();
        for &assignment in listed {
            let device = &assignment.device;
            let place =
                Place { pf: device.pf_address(), part: device.index.unwrap_or(0) / SLICE_SIZE };
            slices.entry(place).or_default().push(Entry {
                id: device.id.clone(),
                is_published: is_published(assignment),
                resource: assignment.pool.resource.clone(),
                vendor: device.vendor,
                model: device.model,
                pf_name: device.port.as_ref().and_then(|port| port.name.clone()),
                index: device.index,
                link_type: match device.link_type {
                    Fact::Is(LinkType::Ether) => "ethernet",
                    Fact::Is(LinkType::Infiniband) => "infiniband",
                    Fact::Absent | Fact::Hidden => "unknown",
                },
                has_rdma: device.wiring.rdma.is_some(),
                numa_node: assignment.numa_node(),
            });
        }
        Self(slices)
    }
}

impl Place {
    pub(super) fn slice_name(self, node: &str) -> String {
        format!(
            "{}-sriov-{}-{}",
            shorten(node, MAX_NODE_NAME),
            device_name(&self.pf.to_string()),
            self.part
        )
    }

    /// The slice's `devices`. It reads the PF, which may wait for its driver.
    pub(super) fn devices(self, entries: &[Entry], sysfs: &Sysfs) -> Result<Value> {
        let pf = sysfs.function(self.pf)?;
        let (root, pf_model) = (pf.pcie_root()?, format!("{:04x}", pf.device_id()?));
        let mode = if pf.is_switchdev()? { "switchdev" } else { "legacy" };
        let device = |entry: &Entry| {
            let of_pf = |value: &str| json!(entry.index.map(|_| value));
            let attributes = [
                ("vendor", json!(format!("{:04x}", entry.vendor))),
                ("deviceID", json!(format!("{:04x}", entry.model))),
                ("pciAddress", json!(entry.id)),
                ("pfDeviceID", of_pf(&pf_model)),
                ("pfPciAddress", of_pf(&self.pf.to_string())),
                ("PFName", json!(entry.pf_name)),
                ("EswitchMode", of_pf(mode)),
                ("linkType", json!(entry.link_type)),
                ("vfID", json!(entry.index)),
                ("rdmaCapable", json!(entry.has_rdma)),
                ("k8s.cni.cncf.io/deviceID", json!(entry.id)),
                ("k8s.cni.cncf.io/resourceName", json!(entry.resource)),
                ("dra.net/numaNode", json!(entry.numa_node.map_or(-1, i64::from))),
                ("resource.kubernetes.io/numaNode", json!(entry.numa_node)),
                ("resource.kubernetes.io/pciBusID", json!(entry.id)),
                ("resource.kubernetes.io/pcieRoot", json!(root)),
            ];
            let typed = attributes.into_iter().filter_map(|(key, value)| match value {
                Value::String(_) => Some((key, json!({"string": value}))),
                Value::Bool(_) => Some((key, json!({"bool": value}))),
                Value::Number(_) => Some((key, json!({"int": value}))),
                _ => None,
            });
            json!({"name": device_name(&entry.id), "attributes": Value::from_iter(typed)})
        };
        Ok(entries.iter().filter(|entry| entry.is_published).map(device).collect())
    }
}

/// Stands for a slice's content, so that no slice need be read whole. A release that hashes
/// otherwise only writes each once more.
pub(super) fn digest(entries: &[Entry]) -> String {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), entries).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
