//! A claim's CDI spec, which under DRA is the only way to give a container variables and device nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use ferrule_cni::files;
use ferrule_kubelet::DRA_DRIVER;
use serde_json::{Value, json};

use super::cdi::{FILE_MODE, VERSION, device_nodes};
use super::env;
use super::share::{Share, SharedNodes};
use crate::plan::Assignment;

/// The ends of dra-driver-sriov's variables for one device, each with its place in a [`Share`].
const OWN_VARIABLES: [(&str, &str, &str); 6] = [
    ("VFIO_DEVICE", "vfio", "dev-mount"),
    ("RDMA_DEVICE", "rdma", "rdma_dev"),
    ("RDMA_UVERB", "rdma", "uverbs"),
    ("RDMA_UMAD", "rdma", "umad"),
    ("RDMA_ISSM", "rdma", "issm"),
    ("RDMA_CM", "rdma", "rdma_cm"),
];

/// What one claimed device brings.
pub(crate) struct ClaimedShare {
    id: String,
    resource: String,
    network: Option<String>,
    share: Share,
}

impl ClaimedShare {
    pub(crate) fn of(
        assignment: &Assignment,
        shared: SharedNodes,
        network: Option<String>,
    ) -> Self {
        let (id, resource) = (assignment.device.id.clone(), assignment.pool.resource.clone());
        Self { id, resource, network, share: Share::of(assignment, shared) }
    }

    /// A later entry's variable replaces an earlier one's, so each entry lists all of `companions`.
    fn variables(&self, companions: &[&Self]) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for resource in BTreeSet::from_iter(companions.iter().map(|it| &it.resource)) {
            let own = companions.iter().filter(|it| it.resource == *resource);
            let shares: Vec<_> = own.map(|it| (it.id.as_str(), &it.share)).collect();
            variables.extend(env::variables(resource, &shares));
        }
        let name = self.id.replace([':', '.'], "_");
        let addresses: Vec<_> = companions.iter().map(|it| it.id.as_str()).collect();
        let own = OWN_VARIABLES.iter().filter_map(|(end, section, key)| {
            Some((format!("{name}_{end}"), self.share.sections.get(section)?.get(*key)?.clone()))
        });
        let general = [
            (format!("VF_DEVICE_{name}"), self.id.clone()),
            ("PCI_ADDRESSES".into(), addresses.join(",")),
        ];
        let network = self.network.clone().map(|name| ("NET_ATTACH_DEF_NAME".into(), name));
        let all = own.chain(general).chain(network);
        variables.extend(all.map(|(key, value)| (format!("SRIOVNETWORK_{key}"), value)));
        variables
    }
}

pub(crate) struct ClaimSpec {
    path: PathBuf,
    uid: String,
    entries: Vec<Value>,
}

impl ClaimSpec {
    pub(crate) fn new(dir: &Path, uid: &str) -> Self {
        Self {
            path: dir.join(format!("{DRA_DRIVER}-vf_{uid}.json")),
            uid: uid.into(),
            entries: Vec::new(),
        }
    }

    /// Returns the entry's CDI name. That has the claim's UID, since runtimes cache specs.
    /// `companions` are the devices that the same container gets, this one among them.
    pub(crate) fn add(
        &mut self,
        name: &str,
        device: &ClaimedShare,
        companions: &[&ClaimedShare],
    ) -> String {
        let name = format!("{}-{name}", self.uid);
        let variables = device.variables(companions);
        let env: Value = variables.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let edits = json!({"env": env, "deviceNodes": device_nodes(&device.share)});
        self.entries.push(json!({"name": name, "containerEdits": edits}));
        format!("{DRA_DRIVER}/vf={name}")
    }

    /// With no entry it removes the file, since runtimes reject an empty spec.
    pub(crate) fn save(self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(files::remove(&self.path)?);
        }
        let spec = json!({"cdiVersion": VERSION, "kind": format!("{DRA_DRIVER}/vf"), "devices": self.entries});
        files::create_dir(&self.path.with_file_name(""), 0o755)?;
        Ok(files::replace(&self.path, spec.to_string().as_bytes(), FILE_MODE)?)
    }
}
