//! What is on disk for each sandbox, in upstream's paths and formats.

mod cache;
mod record;
mod release;

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::{Code, ContainerId, Error, IfName, files};
use tokio::time::{Instant, sleep};

pub use self::record::Record;
pub(crate) use self::record::Sandbox;
pub(crate) use self::release::Runner;
use crate::{Delegate, Result, invalid};

const MAX_FILE_BYTES: usize = 16 << 20;
const DIR_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o600;
/// How long ADD waits for a GC to end.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// The state directory: `cniDir` in the config.
#[derive(Debug, Clone)]
pub struct Store {
    dir: PathBuf,
}

impl Default for Store {
    fn default() -> Self {
        Self::new("/var/lib/cni/multus")
    }
}

impl Store {
    /// The store in `dir`, which need not exist.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// Every sandbox that has something to undo, whether we or upstream attached it.
    pub fn records(&self) -> Result<Vec<Record>> {
        let mut containers: BTreeSet<ContainerId> =
            file_names(&self.dir)?.filter_map(|name| name.parse().ok()).collect();
        containers.retain(|container| could_be_record(&self.record_path(container)));
        containers.extend(self.cached_containers()?);
        // What every runtime calls it. Only upstream's records leave it out.
        let primary = "eth0".parse().map_err(invalid)?;
        containers
            .iter()
            .filter_map(|container| self.load(container, &primary).transpose())
            .collect()
    }

    /// The sandbox's record. If that is damaged or gone, what the cached results tell of it.
    pub(crate) fn load(&self, container: &ContainerId, primary: &IfName) -> Result<Option<Record>> {
        let text = files::read(&self.record_path(container), MAX_FILE_BYTES)?;
        let mut record =
            match text.as_deref().and_then(|text| Record::decode(container, primary, text)) {
                Some(record) => record,
                None => Record { damaged: text.is_some(), ..self.rebuild(container)? },
            };
        self.complete_from_cache(&mut record);
        // An ADD that was killed could not mark its delegates, but left no result for them.
        for delegate in &mut record.delegates {
            if !self.result_path(container, delegate).exists() {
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

    fn try_lock(
        &self,
        lock: fn(&File) -> std::result::Result<(), TryLockError>,
    ) -> Result<Option<File>> {
        files::create_dir(&self.results_dir(), DIR_MODE)?;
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

/// The regular files in a directory, which may be missing, without drafts.
fn file_names(dir: &Path) -> Result<impl Iterator<Item = String>> {
    let entries = match dir.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect),
    };
    let entries: Vec<std::fs::DirEntry> = entries.map_err(files::failed("list", dir))?;
    let files =
        entries.into_iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    Ok(files
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.')))
}

#[cfg(test)]
mod tests;
