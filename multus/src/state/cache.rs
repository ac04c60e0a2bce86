//! `<cniDir>/results/`: each delegate's result, in the format of libcni's cache.
//!
//! DEL and CHECK take `prevResult` from here. The files also hold enough to stand in for a lost record.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ferrule_cni::{AddResult, Args, ContainerId, IfName, files};
use ferrule_json::{Object, empty_as_none};
use serde::Deserialize;
use serde_json::{Value, json};

use super::disk::{FILE_MODE, MAX_FILE_BYTES, decode_config, encode_config, file_names, parse};
use super::record::{Record, Sandbox};
use crate::delegate::{Delegate, Device};
use crate::error::Result;

#[derive(Debug, Clone)]
pub(crate) struct Results {
    pub(super) dir: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cached {
    container_id: ContainerId,
    if_name: IfName,
    config: String,
    #[serde(default, deserialize_with = "empty_as_none")]
    netns: Option<PathBuf>,
    #[serde(default)]
    cni_args: Args,
    #[serde(default)]
    capability_args: Object,
}

impl Results {
    pub(crate) fn save(
        &self,
        record: &Record,
        delegate: &Delegate,
        result: &AddResult,
    ) -> Result<()> {
        let cached = json!({
            "kind": "cniCacheV1",
            "containerId": record.container_id,
            "config": encode_config(&delegate.network),
            "ifName": delegate.ifname,
            "networkName": delegate.config_name(),
            "netns": record.sandbox.netns,
            "cniArgs": record.sandbox.args,
            "capabilityArgs": delegate.capabilities,
            "result": result.to_json(delegate.network.version.unwrap_or_default()),
        });
        let path = self.path(&record.container_id, delegate);
        files::replace(&path, cached.to_string().as_bytes(), FILE_MODE)
    }

    pub(super) fn get(&self, container: &ContainerId, delegate: &Delegate) -> Option<AddResult> {
        let cached = read(&self.path(container, delegate))?;
        // An old libcni stored the bare result.
        let result = if cached.get("kind").is_some() { cached.get("result")? } else { &cached };
        AddResult::from_json(result).ok()
    }

    pub(crate) fn path(&self, container: &ContainerId, delegate: &Delegate) -> PathBuf {
        self.dir.join(format!("{}-{container}-{}", delegate.config_name(), delegate.ifname))
    }

    /// The files of all sandboxes' results.
    pub(super) fn by_container(&self) -> Result<BTreeMap<ContainerId, Vec<PathBuf>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for path in file_names(&self.dir)?.map(|name| self.dir.join(name)) {
            if let Some(cached) = Cached::read(&path) {
                all.entry(cached.container_id).or_default().push(path);
            }
        }
        Ok(all)
    }

    /// The files that by their names may be the sandbox's.
    pub(super) fn files_of(&self, container: &ContainerId) -> Result<Vec<PathBuf>> {
        let infix = format!("-{container}-");
        let names = file_names(&self.dir)?.filter(|name| name.contains(&infix));
        Ok(names.map(|name| self.dir.join(name)).collect())
    }

    /// A record made from the sandbox's cached results, oldest first.
    pub(super) fn rebuild(&self, container: &ContainerId, mut paths: Vec<PathBuf>) -> Record {
        paths.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
        let delegate = |path: &PathBuf| {
            let cached = Cached::read(path).filter(|cached| cached.container_id == *container)?;
            let network = decode_config(&cached.config)?;
            let id = cached.capability_args.get("deviceID").and_then(Value::as_str);
            let delegate = Delegate {
                name: network.name.as_ref()?.to_string(),
                ifname: cached.if_name,
                device: id.map(|id| Device { id: id.to_owned(), resource: String::new() }),
                network,
                capabilities: None,
                failed_undos: None,
                add_failed: false,
                marks: Default::default(),
            };
            // Or undoing it would not remove the file, and it would be found for ever.
            (self.path(container, &delegate) == *path).then_some(delegate)
        };
        Record::new(container, Sandbox::default(), paths.iter().filter_map(delegate).collect())
    }

    /// Go's daemon does not change a record when it plugs a network, but it caches the result.
    pub(super) fn with_plugged(&self, mut record: Record, paths: Vec<PathBuf>) -> Record {
        let container = &record.container_id;
        for mut cached in self.rebuild(container, paths).delegates {
            cached.marks.adopted = true;
            match record.delegates.iter_mut().find(|known| known.ifname == cached.ifname) {
                None => record.delegates.push(cached),
                // That one was unplugged, and this one has taken its interface.
                Some(known) if !self.path(container, known).exists() => *known = cached,
                Some(_) => {}
            }
        }
        record
    }

    /// Adds what upstream keeps only here.
    pub(super) fn complete(&self, record: &mut Record) {
        for delegate in
            record.delegates.iter_mut().filter(|delegate| delegate.capabilities.is_none())
        {
            let Some(cached) = Cached::read(&self.path(&record.container_id, delegate)) else {
                continue;
            };
            delegate.capabilities = Some(cached.capability_args);
            if record.sandbox.netns.is_none() {
                record.sandbox.netns = cached.netns;
                record.sandbox.args = cached.cni_args;
            }
        }
    }
}

impl Cached {
    fn read(path: &Path) -> Option<Self> {
        ferrule_json::from_value(&read(path)?).ok()
    }
}

fn read(path: &Path) -> Option<Value> {
    parse(&files::read(path, MAX_FILE_BYTES).ok()??)
}
