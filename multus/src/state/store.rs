//! The folder of records, and the lock that keeps ADD and GC apart.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::{AddResult, Code, ContainerId, Error, IfName, files};
use tokio::time::{Instant, sleep};

use super::cache::Results;
use super::disk::{DIR_MODE, FILE_MODE, MAX_FILE_BYTES, file_names};
use super::record::Record;
use crate::config::Config;
use crate::delegate::Delegate;
use crate::error::{Result, invalid};

/// How long ADD waits for a GC to end.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// The state directory: `cniDir` in the config.
#[derive(Debug, Clone)]
pub struct Store {
    dir: PathBuf,
    pub(crate) results: Results,
}

impl Default for Store {
    fn default() -> Self {
        Self::new("/var/lib/cni/multus")
    }
}

impl Store {
    /// The store in `dir`, which need not exist.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        Self { results: Results { dir: dir.join("results") }, dir }
    }

    /// The store that a multus with this config uses.
    pub fn of(config: &Config) -> Self {
        config.cni_dir.as_ref().map_or_else(Self::default, Self::new)
    }

    /// Every sandbox that has something to undo, whether we or upstream attached it.
    pub fn records(&self) -> Result<Vec<Record>> {
        let mut containers: BTreeSet<ContainerId> =
            file_names(&self.dir)?.filter_map(|name| name.parse().ok()).collect();
        containers.retain(|container| could_be_record(&self.record_path(container)));
        containers.extend(self.results.containers()?);
        // What every runtime calls it. Only upstream's records leave it out.
        let primary = "eth0".parse().map_err(invalid)?;
        containers
            .iter()
            .filter_map(|container| self.load(container, &primary).transpose())
            .collect()
    }

    /// What the delegate's ADD returned, unless that is missing or damaged.
    pub fn result(&self, container: &ContainerId, delegate: &Delegate) -> Option<AddResult> {
        self.results.get(container, delegate)
    }

    /// The sandbox's record. If that is damaged or gone, what the cached results tell of it.
    pub(crate) fn load(&self, container: &ContainerId, primary: &IfName) -> Result<Option<Record>> {
        let text = files::read(&self.record_path(container), MAX_FILE_BYTES)?;
        let mut record =
            match text.as_deref().and_then(|text| Record::decode(container, primary, text)) {
                Some(record) => record,
                None => Record { damaged: text.is_some(), ..self.results.rebuild(container)? },
            };
        self.results.complete(&mut record);
        // An ADD that was killed could not mark its delegates, but left no result for them.
        for delegate in &mut record.delegates {
            if !self.results.path(container, delegate).exists() {
                delegate.failed_undos.get_or_insert(0);
            }
        }
        Ok((record.damaged || !record.delegates.is_empty()).then_some(record))
    }

    /// Replaces the record and returns its path. The caller syncs it.
    pub(crate) fn save(&self, record: &Record) -> Result<PathBuf> {
        let (path, text) = (self.record_path(&record.container_id), record.encode());
        // Input that is within the limits may lie beyond them in here, and DEL could not read it.
        let reread =
            |first: &Delegate| Record::decode(&record.container_id, &first.ifname, text.as_bytes());
        if record.delegates.first().and_then(reread).is_none() {
            return Err(invalid(
                "the pod's network configs cannot be recorded: too large, or nested too deeply",
            ));
        }
        files::replace(&path, text.as_bytes(), FILE_MODE).map(|()| path)
    }

    /// For a caller that has taken no lock, and so may find the folder missing.
    pub(crate) fn save_synced(&self, record: &Record) -> Result<()> {
        files::create_dir(&self.dir, DIR_MODE)?;
        files::sync(&self.save(record)?)
    }

    pub(crate) fn remove(&self, container: &ContainerId) -> Result<()> {
        files::remove(&self.record_path(container))
    }

    fn record_path(&self, container: &ContainerId) -> PathBuf {
        self.dir.join(container.as_str())
    }

    /// Keeps GC out for as long as the file is open.
    pub(crate) async fn lock_for_add(&self) -> Result<File> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match self.try_lock(File::try_lock_shared)? {
                Some(lock) => return Ok(lock),
                None if Instant::now() < deadline => sleep(LOCK_POLL).await,
                None => return Err(Error::new(Code::TRY_AGAIN, "a GC is still running")),
            }
        }
    }

    /// Does not wait: a list of live sandboxes that was made during an ADD may lack that one.
    pub(crate) fn lock_for_gc(&self) -> Result<File> {
        self.try_lock(File::try_lock)?
            .ok_or_else(|| Error::new(Code::TRY_AGAIN, "an ADD or another GC is running"))
    }

    fn try_lock(&self, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<File>> {
        files::create_dir(&self.results.dir, DIR_MODE)?;
        let dir = File::open(&self.dir).map_err(files::failed("open", &self.dir))?;
        match lock(&dir) {
            Ok(()) => Ok(Some(dir)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(files::failed("lock", &self.dir)(error)),
        }
    }
}

/// Tells a record, even one torn by a power cut, from a stray file such as a log, which GC must not delete.
fn could_be_record(path: &Path) -> bool {
    let mut first = [0];
    let _ = File::open(path).and_then(|mut file| file.read(&mut first));
    matches!(first, [0 | b'['])
}
