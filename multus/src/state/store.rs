//! The folder of records, and the locks that keep calls apart.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::liveness::{Evidence, Runtime};
use ferrule_cni::{AddResult, Code, ContainerId, Error, IfName, Turn, files};
use tokio::time::{Instant, sleep};

use super::cache::Results;
use super::disk::{DIR_MODE, FILE_MODE, MAX_FILE_BYTES, file_names};
use super::ended::Ended;
use super::record::Record;
use crate::config::Config;
use crate::delegate::Delegate;
use crate::error::{Result, invalid};

/// How long ADD waits for a GC, or for another call for its sandbox, to end.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(20);

type TryLock = fn(&File) -> Result<(), TryLockError>;

/// The state directory: `cniDir` in the config.
#[derive(Debug, Clone)]
pub struct Store {
    dir: PathBuf,
    pub(crate) results: Results,
    pub(crate) ended: Ended,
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
        let (results, ended) = (dir.join("results"), dir.join(".ended"));
        Self { results: Results { dir: results }, ended: Ended { dir: ended }, dir }
    }

    /// The store that a multus with this config uses.
    pub fn of(config: &Config) -> Self {
        config.cni_dir.as_ref().map_or_else(Self::default, Self::new)
    }

    /// Every sandbox that has something to undo, whether we or upstream attached it.
    pub fn records(&self) -> Result<Vec<Record>> {
        self.each_record()?.collect()
    }

    /// The same, one at a time. A tenant's record may take megabytes.
    pub(crate) fn each_record(&self) -> Result<impl Iterator<Item = Result<Record>>> {
        let mut containers: BTreeSet<ContainerId> =
            file_names(&self.dir)?.filter_map(|name| name.parse().ok()).collect();
        containers.retain(|container| could_be_record(&self.record_path(container)));
        let cached = self.results.by_container()?;
        containers.extend(cached.keys().cloned());
        Ok(containers.into_iter().filter_map(move |container| {
            let cached = || Ok(cached.get(&container).cloned().unwrap_or_default());
            self.load_with(&container, &usual_ifname(), cached).transpose()
        }))
    }

    /// [The record's evidence](Record::evidence), and whether the runtime has sent DEL for it.
    pub fn evidence(&self, record: &Record) -> Evidence {
        let runtime =
            if self.ended.has(&record.container_id) { Runtime::Ended } else { Runtime::Silent };
        Evidence { runtime, ..record.evidence() }
    }

    /// Confirms that a record can be written.
    pub fn check_writable(&self) -> Result<()> {
        files::check_writable(&self.dir)
    }

    /// What the delegate's ADD returned, unless that is missing or damaged.
    pub fn result(&self, container: &ContainerId, delegate: &Delegate) -> Option<AddResult> {
        self.results.get(container, delegate)
    }

    /// The sandbox's record. If that is damaged or gone, what the cached results tell of it.
    pub(crate) fn load(&self, container: &ContainerId, primary: &IfName) -> Result<Option<Record>> {
        self.load_with(container, primary, || self.results.files_of(container))
    }

    /// The same for a caller that no runtime has told the first interface's name.
    pub(crate) fn reload(&self, container: &ContainerId) -> Result<Option<Record>> {
        self.load(container, &usual_ifname())
    }

    /// `cached` lists the files of the sandbox's results.
    fn load_with(
        &self,
        container: &ContainerId,
        primary: &IfName,
        cached: impl FnOnce() -> Result<Vec<PathBuf>>,
    ) -> Result<Option<Record>> {
        let text = files::read(&self.record_path(container), MAX_FILE_BYTES)?;
        let mut record =
            match text.as_deref().and_then(|text| Record::decode(container, primary, text)) {
                Some(record) if record.sandbox.boot_id.is_some() => record,
                Some(record) => self.results.with_plugged(record, cached()?),
                None => {
                    Record { damaged: text.is_some(), ..self.results.rebuild(container, cached()?) }
                }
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
        files::remove(&self.record_path(container))?;
        self.ended.clear(container)
    }

    /// Removes the locks and the empty folders that remain when the last record has gone.
    pub fn remove_leftovers(&self) -> Result<()> {
        file_names(&self.ended.dir)?
            .try_for_each(|name| files::remove(&self.ended.dir.join(name)))?;
        for dir in [&self.ended.dir, &self.results.dir, &self.dir] {
            files::remove_drafts(dir)?;
        }
        // Each stays if anyone else has a file there.
        let _ = [&self.ended.dir, &self.results.dir].map(std::fs::remove_dir);
        files::remove(&Turn::file(&self.dir))
    }

    fn record_path(&self, container: &ContainerId) -> PathBuf {
        self.dir.join(container.as_str())
    }

    /// Keeps other calls for the sandbox out.
    pub(crate) async fn turn(&self, container: &ContainerId, timeout: Duration) -> Result<Turn> {
        Turn::take(&self.dir, container.as_str(), timeout).await
    }

    /// Keeps GC out for as long as the file is open.
    pub(crate) async fn lock_for_add(&self) -> Result<File> {
        self.lock(File::try_lock_shared, "a GC or an uninstall is still running").await
    }

    /// Waits for the ADDs in flight, and keeps new ones waiting for as long as the file is open.
    pub async fn pause_adds(&self) -> Result<File> {
        self.lock(File::try_lock, "pods are still being attached; try again").await
    }

    async fn lock(&self, lock: TryLock, late: &str) -> Result<File> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match self.try_lock(lock)? {
                Some(lock) => return Ok(lock),
                None if Instant::now() < deadline => sleep(LOCK_POLL).await,
                None => return Err(Error::new(Code::TRY_AGAIN, late)),
            }
        }
    }

    /// Does not wait: a list of live sandboxes that was made during an ADD may lack that one.
    pub(crate) fn lock_for_gc(&self) -> Result<File> {
        self.try_lock(File::try_lock)?
            .ok_or_else(|| Error::new(Code::TRY_AGAIN, "an ADD or another GC is running"))
    }

    fn try_lock(&self, lock: TryLock) -> Result<Option<File>> {
        files::create_dir(&self.results.dir, DIR_MODE)?;
        let dir = File::open(&self.dir).map_err(files::failed("open", &self.dir))?;
        match lock(&dir) {
            Ok(()) => Ok(Some(dir)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(files::failed("lock", &self.dir)(error)),
        }
    }
}

/// What every runtime calls a pod's first interface. Only upstream's records leave it out.
fn usual_ifname() -> IfName {
    "eth0".parse().expect("that is a name")
}

/// Tells a record, even one torn by a power cut, from a stray file such as a log, which GC must not delete.
fn could_be_record(path: &Path) -> bool {
    let mut first = [0];
    let _ = File::open(path).and_then(|mut file| file.read(&mut first));
    matches!(first, [0 | b'['])
}
