//! Who may write a folder: one running installer, or an uninstall that asks it to let go.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ferrule_cni::files;

/// How long another installer may hold a folder.
const LOCK_LIMIT: Duration = Duration::from_secs(60);
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// Exists, and is locked, while an uninstall wants the folder.
const REQUEST: &str = ".ferrule-uninstall";

/// An installer's hold on the config folder.
pub(crate) struct InstallLock {
    _lock: File,
}

impl InstallLock {
    /// Takes the folder if it is free.
    pub(crate) fn try_take(dir: &Path) -> Result<Option<Self>> {
        if Self::is_wanted(dir) {
            return Ok(None);
        }
        Ok(try_lock(dir)?.map(|lock| Self { _lock: lock }))
    }

    /// Whether an uninstall is under way. One that was killed holds no lock, and does not count.
    pub(crate) fn is_wanted(dir: &Path) -> bool {
        File::open(dir.join(REQUEST)).is_ok_and(|request| request.try_lock_shared().is_err())
    }
}

/// An uninstall's hold on the config folder. Any installer writes nothing until this is dropped.
pub(crate) struct UninstallLock {
    request: PathBuf,
    _locks: Vec<File>,
}

impl UninstallLock {
    pub(crate) fn begin(dir: &Path) -> Result<Self> {
        let request = dir.join(REQUEST);
        let file = File::create(&request).map_err(files::failed("create", &request))?;
        file.lock().map_err(files::failed("lock", &request))?;
        let mut held = Self { request, _locks: vec![file] };
        // Closing a file is an event, which wakes the installer now that the lock is there to see.
        File::create(&held.request).map_err(files::failed("create", &held.request))?;
        held._locks.push(lock(dir)?);
        Ok(held)
    }
}

impl Drop for UninstallLock {
    fn drop(&mut self) {
        let _ = files::remove(&self.request);
    }
}

/// Locks a folder itself, which leaves no lock file among other people's.
pub(super) fn lock(dir: &Path) -> Result<File> {
    let deadline = Instant::now() + LOCK_LIMIT;
    while Instant::now() < deadline {
        if let Some(lock) = try_lock(dir)? {
            return Ok(lock);
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    bail!("another installer has held {} for {LOCK_LIMIT:?}; stop it", dir.display())
}

fn try_lock(dir: &Path) -> Result<Option<File>> {
    let folder = File::open(dir).map_err(files::failed("open", dir))?;
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(files::failed("lock", dir)(error).into()),
    }
}
