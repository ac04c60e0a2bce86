//! Device nodes by way of the Container Device Interface: one spec for each pool.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ferrule_cni::files;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::share::{DeviceNode, Share, SharedNodes};
use crate::config::Pool;
use crate::device::Kind;
use crate::plan::{Holders, Plan};
use crate::text::shorten;

/// The first that allows `hostPath`, and a name that starts with a digit.
pub(super) const VERSION: &str = "0.5.0";
const MAX_ANNOTATION_NAME: usize = 63;
const MAX_SPEC_BYTES: usize = 16 << 20;
pub(super) const FILE_MODE: u32 = 0o644;

/// The specs in a folder. They outlive the process, since a container that restarts needs them.
pub(crate) struct Specs {
    dir: PathBuf,
    written: BTreeSet<PathBuf>,
}

/// A spec as we write it. JSON is YAML.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    cdi_version: String,
    kind: String,
    devices: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    container_edits: Value,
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

/// The devices' CDI names. One with no nodes is in no spec, since runtimes reject a whole spec for
/// one such entry.
pub(super) fn names(pool: &Pool, shares: &[(&str, Share)]) -> Vec<String> {
    let with_nodes = shares.iter().filter(|(_, share)| !share.nodes.is_empty());
    with_nodes.map(|(id, _)| format!("{}={id}", kind(pool))).collect()
}

/// The same names for kubelets and runtimes that predate the field. Each pool has a key of its own.
pub(super) fn annotations(pool: &Pool, names: &[String]) -> BTreeMap<String, String> {
    if names.is_empty() {
        return BTreeMap::new();
    }
    let key = shorten(&pool.resource.replace('/', "_"), MAX_ANNOTATION_NAME);
    [(format!("cdi.k8s.io/{key}"), names.join(","))].into()
}

impl Specs {
    pub(crate) fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), written: BTreeSet::new() }
    }

    /// Makes the folder describe every device that a pool offers or that a pod may still hold.
    pub(crate) fn sync(
        &mut self,
        plan: &Plan,
        holders: &Holders,
        shared: SharedNodes,
    ) -> Result<()> {
        let mut specs = BTreeMap::<PathBuf, Spec>::new();
        for (id, assignment) in &plan.assignments {
            let share = Share::of(assignment, shared);
            if !share.nodes.is_empty() {
                let (kind, name) = (
                    kind(&assignment.pool),
                    assignment.pool.resource.rsplit('/').next().unwrap_or_default(),
                );
                // Upstream's name, so that its spec is replaced.
                let path = self.dir.join(format!("{}{name}.yaml", file_prefix(&kind)));
                let empty = Spec { cdi_version: VERSION.into(), kind, devices: Vec::new() };
                specs.entry(path).or_insert(empty).devices.push(Entry::new(id, &share));
            }
        }
        // A pod got it from an earlier process, through a pool that no longer has it. Only the
        // spec still tells which nodes it brought.
        let is_inherited = |id: &str| !plan.assignments.contains_key(id) && holders.may_hold(id);

        for path in self.written.iter().filter(|path| !specs.contains_key(*path)) {
            prune(path, &is_inherited)?;
        }
        self.written = specs.keys().cloned().collect();
        for (path, mut spec) in specs {
            let present = read(&path);
            let mut text = serde_json::to_vec(&spec)?;
            if text != present
                && let Some(kept) = Spec::part_of(&present, &is_inherited)
            {
                spec.devices.extend(kept.devices);
                text = serde_json::to_vec(&spec)?;
            }
            if text != present {
                files::create_dir(&self.dir, 0o755)?;
                self.prune_rivals(&spec, &is_inherited)?;
                files::replace(&path, &text, FILE_MODE)?;
            }
        }
        Ok(())
    }

    /// A device that two specs define resolves in neither, so an earlier process's must yield.
    fn prune_rivals(&self, spec: &Spec, keep: &impl Fn(&str) -> bool) -> Result<()> {
        let names: BTreeSet<_> = spec.devices.iter().map(|entry| &*entry.name).collect();
        for entry in fs::read_dir(&self.dir)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            if self.written.contains(&path)
                || !name.to_string_lossy().starts_with(&file_prefix(&spec.kind))
            {
                continue;
            }
            let text = files::read(&path, MAX_SPEC_BYTES)?.unwrap_or_default();
            let text = ferrule_files::text(&text);
            if text.split(['"', ' ', '\n']).any(|word| names.contains(word)) {
                prune(&path, &|id| keep(id) && !names.contains(id))?;
            }
        }
        Ok(())
    }
}

/// Cuts a spec down to the devices to keep, and removes it if there are none.
fn prune(path: &Path, keep: &impl Fn(&str) -> bool) -> Result<()> {
    match Spec::part_of(&read(path), keep) {
        Some(rest) => Ok(files::replace(path, &serde_json::to_vec(&rest)?, FILE_MODE)?),
        None => Ok(files::remove(path)?),
    }
}

/// A spec that cannot be read is as good as none, and gets replaced.
fn read(path: &Path) -> Vec<u8> {
    ferrule_files::read(path, MAX_SPEC_BYTES).unwrap_or_default()
}

impl Spec {
    /// None if no device is left, or if the text is not ours.
    fn part_of(text: &[u8], keep: &impl Fn(&str) -> bool) -> Option<Self> {
        let mut spec: Self = serde_json::from_slice(text).ok()?;
        spec.devices.retain(|entry| keep(&entry.name));
        (!spec.devices.is_empty()).then_some(spec)
    }
}

impl Entry {
    fn new(id: &str, share: &Share) -> Self {
        Self { name: id.into(), container_edits: json!({"deviceNodes": device_nodes(share)}) }
    }
}

pub(super) fn device_nodes(share: &Share) -> Value {
    let node = |DeviceNode { container_path, host_path }: &DeviceNode| json!({"path": container_path, "hostPath": host_path, "permissions": DeviceNode::PERMISSIONS});
    share.nodes.iter().map(node).collect()
}
