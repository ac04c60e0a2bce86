//! Device nodes by way of the Container Device Interface: one spec for each pool.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ferrule_cni::files;
use ferrule_kubelet::device_plugin::{CdiDevice, ContainerAllocation};
use serde_json::{Value, json};

use crate::allocation::{Share, SharedNodes};
use crate::config::Pool;
use crate::kubelet::shorten;
use crate::node::Kind;
use crate::plan::Plan;

/// The first that allows `hostPath`, and a name that starts with a digit.
const VERSION: &str = "0.5.0";
const MAX_ANNOTATION_NAME: usize = 63;
const MAX_SPEC_BYTES: usize = 16 << 20;

/// The specs in a folder. They outlive the process, since a container that restarts needs them.
pub(crate) struct Specs {
    dir: PathBuf,
    written: BTreeSet<PathBuf>,
}

fn kind(pool: &Pool) -> String {
    let class = match pool.kind {
        Kind::Net => "net-pci",
        Kind::Accelerator => "net-accel",
        Kind::Subfunction => "net-sf",
    };
    format!("{}/{class}", pool.resource.split('/').next().unwrap_or_default())
}

fn file_prefix(kind: &str) -> String {
    format!("sriov-dp-{}-", kind.replace('/', "-"))
}

/// Swaps an allocation's device nodes for CDI names. A device with no nodes is in no spec, since
/// runtimes reject a whole spec for one such entry.
pub(crate) fn convert(allocation: &mut ContainerAllocation, pool: &Pool, shares: &[(&str, Share)]) {
    let with_nodes = shares.iter().filter(|(_, share)| !share.nodes.is_empty());
    let names: Vec<_> = with_nodes.map(|(id, _)| format!("{}={id}", kind(pool))).collect();
    allocation.devices.clear();
    if !names.is_empty() {
        // For kubelets and runtimes that predate the field. Each pool needs a key of its own.
        let key = shorten(&pool.resource.replace('/', "_"), MAX_ANNOTATION_NAME);
        allocation.annotations.insert(format!("cdi.k8s.io/{key}"), names.join(","));
    }
    allocation.cdi_devices = names.into_iter().map(|name| CdiDevice { name }).collect();
}

impl Specs {
    pub(crate) fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), written: BTreeSet::new() }
    }

    /// Makes the folder describe every device that a pool offers or that a pod may still hold.
    pub(crate) fn sync(&mut self, plan: &Plan, shared: SharedNodes) -> Result<()> {
        let mut specs = BTreeMap::<PathBuf, (String, BTreeMap<&str, Share>)>::new();
        for (id, tenure) in &plan.tenures {
            let share = Share::of(tenure, shared);
            if !share.nodes.is_empty() {
                let (kind, name) = (
                    kind(&tenure.pool),
                    tenure.pool.resource.rsplit('/').next().unwrap_or_default(),
                );
                // Upstream's name, so that its spec is replaced. JSON is YAML.
                let path = self.dir.join(format!("{}{name}.yaml", file_prefix(&kind)));
                specs.entry(path).or_insert((kind, BTreeMap::new())).1.insert(id, share);
            }
        }
        for path in self.written.iter().filter(|path| !specs.contains_key(*path)) {
            files::remove(path)?;
        }
        self.written = specs.keys().cloned().collect();
        for (path, (kind, devices)) in &specs {
            let text = spec(kind, devices).to_string().into_bytes();
            if files::read(path, MAX_SPEC_BYTES).ok().flatten().as_ref() != Some(&text) {
                files::create_dir(&self.dir, 0o755)?;
                self.remove_rivals(kind, devices)?;
                files::replace(path, &text, 0o644)?;
            }
        }
        Ok(())
    }

    /// A device that two specs define resolves in neither, so an earlier process's must go.
    fn remove_rivals(&self, kind: &str, devices: &BTreeMap<&str, Share>) -> Result<()> {
        for entry in fs::read_dir(&self.dir)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            if self.written.contains(&path)
                || !name.to_string_lossy().starts_with(&file_prefix(kind))
            {
                continue;
            }
            let text = files::read(&path, MAX_SPEC_BYTES)?.unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            if text.split(['"', ' ', '\n']).any(|word| devices.contains_key(word)) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn spec(kind: &str, devices: &BTreeMap<&str, Share>) -> Value {
    let device = |(id, share): (_, &Share)| {
        let nodes = share.nodes.iter().map(|node| {
            json!({"path": node.container_path, "hostPath": node.host_path, "permissions": node.permissions})
        });
        json!({"name": id, "containerEdits": {"deviceNodes": Value::from_iter(nodes)}})
    };
    json!({"cdiVersion": VERSION, "kind": kind, "devices": Value::from_iter(devices.iter().map(device))})
}
