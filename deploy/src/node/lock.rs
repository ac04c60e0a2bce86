//! Who may write the config folder: one running installer, or an uninstall that asks it to let go.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ferrule_cni::files;

use super::place;

/// Exists, and is locked, while an uninstall wants the folder.
const REQUEST: &str = ".ferrule-uninstall";

/// An installer's hold on the folder.
pub(crate) struct InstallLock {
    _lock: File,
}

impl InstallLock {
    /// Takes the folder if it is free.
    pub(crate) fn try_take(dir: &Path) -> Result<Option<Self>> {
        if Self::is_wanted(dir) {
            return Ok(None);
        }
        Ok(place::try_lock(dir)?.map(|lock| Self { _lock: lock }))
    }

    /// Whether an uninstall is under way. One that was killed holds no lock, and does not count.
    pub(crate) fn is_wanted(dir: &Path) -> bool {
        File::open(dir.join(REQUEST)).is_ok_and(|request| request.try_lock_shared().is_err())
    }
}

/// An uninstall's hold on the folder. Any installer writes nothing until this is dropped.
pub(crate) struct UninstallLock {
    request: PathBuf,
    _locks: Vec<File>,
}

impl UninstallLock {
    pub(crate) fn begin(dir: &Path) -> Result<Self> {
        let request = dir.join(REQUEST);
        let file = File::create(&request).map_err(files::failed("create", &request))?;
        file.lock().map_err(files::failed("lock", &request))?;
        let mut takeover = Self { request, _locks: vec![file] };
        // Closing a file is an event, which wakes the installer now that the lock is there to see.
        File::create(&takeover.request).map_err(files::failed("create", &takeover.request))?;
        takeover._locks.push(place::lock(dir)?);
        Ok(takeover)
    }
}

impl Drop for UninstallLock {
    fn drop(&mut self) {
        let _ = files::remove(&self.request);
    }
}
