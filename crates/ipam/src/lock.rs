use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use ferrule_cni::files::{self, failed};
use ferrule_cni::{Code, Error};
use rustix::fs::{FlockOperation, flock};

/// As long as the Go plugin waits for a VF.
const DEADLINE: Duration = Duration::from_secs(60);

/// An exclusive `flock(2)`, which is what the Go plugins take. It ends with this value or the process.
#[derive(Debug)]
#[must_use]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Waits for the lock on `path`. The file is made with `mode`, and its folders with `dir_mode`.
    pub fn take(path: &Path, mode: u32, dir_mode: u32) -> Result<Self, Error> {
        Self::within(path, open(path, mode, dir_mode)?, DEADLINE)
    }

    /// Takes the lock only if it is free.
    pub fn if_free(path: &Path, mode: u32, dir_mode: u32) -> Result<Option<Self>, Error> {
        let file = open(path, mode, dir_mode)?;
        Ok(try_lock(path, &file)?.then_some(Self { _file: file }))
    }

    fn within(path: &Path, file: File, deadline: Duration) -> Result<Self, Error> {
        if try_lock(path, &file)? {
            return Ok(Self { _file: file });
        }
        // flock has no timeout, and polling would starve behind waiters that block. If we give
        // up, the thread's send fails and drops the file, and the lock with it.
        let (sender, receiver) = mpsc::channel();
        let wait = move || {
            let locked = rustix::io::retry_on_intr(|| flock(&file, FlockOperation::LockExclusive));
            let _ = sender.send(locked.map(|()| Self { _file: file }).map_err(io::Error::from));
        };
        thread::Builder::new().spawn(wait).map_err(failed("wait for", path))?;
        let late = |_| {
            Error::new(
                Code::TRY_AGAIN,
                format_args!("another process has held {} for {deadline:?}", path.display()),
            )
        };
        receiver.recv_timeout(deadline).map_err(late)?.map_err(failed("lock", path))
    }
}

fn open(path: &Path, mode: u32, dir_mode: u32) -> Result<File, Error> {
    let open = || OpenOptions::new().append(true).create(true).mode(mode).open(path);
    match (open(), path.parent()) {
        (Err(error), Some(dir)) if error.kind() == io::ErrorKind::NotFound => {
            files::create_dir(dir, dir_mode)?;
            open()
        }
        (opened, _) => opened,
    }
    .map_err(failed("open", path))
}

fn try_lock(path: &Path, file: &File) -> Result<bool, Error> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(failed("lock", path)(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_that_gave_up_does_not_keep_the_lock() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("new/lock");
        let held = Lock::take(&path, 0o600, 0o700).unwrap();
        assert!(Lock::if_free(&path, 0o600, 0o700).unwrap().is_none());
        let late = Lock::within(&path, File::open(&path).unwrap(), Duration::from_millis(10));
        assert_eq!(late.unwrap_err().code(), Code::TRY_AGAIN);
        drop(held);
        drop(Lock::take(&path, 0o600, 0o700).unwrap());
    }
}
