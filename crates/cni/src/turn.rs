//! Lets the calls for one sandbox take turns. A restarted runtime sends DEL while its old ADD still runs.
//!
//! Each sandbox locks one byte of a shared, empty file. So a call makes and removes no file of its
//! own, and the kernel ends the turn of a call that is killed.

#![expect(unsafe_code, reason = "locks on a part of a file have no safe wrapper")]

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::files::{create_dir, failed};
use crate::{Code, Error};

const POLL: Duration = Duration::from_millis(20);

/// Keeps other calls with the same key waiting, until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Turn {
    _file: File,
}

impl Turn {
    /// Waits up to `timeout` for the turn of `key`, among the calls whose state is in `dir`.
    pub async fn take(dir: &Path, key: &str, timeout: Duration) -> Result<Self, Error> {
        let (path, deadline) = (Self::file(dir), Instant::now() + timeout);
        create_dir(dir, 0o700)?;
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let file = file.map_err(failed("open", &path))?;
        while !try_lock(&file, offset(key)).map_err(failed("lock", &path))? {
            if Instant::now() >= deadline {
                let message = "an earlier call for this sandbox is still running";
                return Err(Error::new(Code::TRY_AGAIN, message));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(Self { _file: file })
    }

    /// The one file that turns leave in `dir`.
    pub fn file(dir: &Path) -> PathBuf {
        dir.join(".turns.lock")
    }
}

/// FNV-1a, which unlike std's hash stays the same across an upgrade. Keys that collide only wait for each other.
fn offset(key: &str) -> i64 {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    (key.bytes().fold(0xcbf2_9ce4_8422_2325, mix) >> 2).cast_signed()
}

/// The lock belongs to the open file, so that two calls in one process exclude each other too.
fn try_lock(file: &File, offset: i64) -> io::Result<bool> {
    #[expect(clippy::cast_possible_truncation, reason = "both constants are 0 or 1")]
    let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
    let lock = libc::flock { l_type, l_whence, l_start: offset, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and the kernel only reads `lock`, which outlives the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const lock) } == 0 {
        return Ok(true);
    }
    match io::Error::last_os_error() {
        error if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        error => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_same_key_waits_and_only_until_the_turn_ends() {
        let dir = tempfile::tempdir().unwrap();
        let take =
            async |key, seconds| Turn::take(dir.path(), key, Duration::from_secs(seconds)).await;
        let first = take("a", 0).await.unwrap();
        let _other = take("b", 0).await.unwrap();
        assert_eq!(take("a", 0).await.unwrap_err().code(), Code::TRY_AGAIN);
        let (second, ()) = tokio::join!(biased; take("a", 60), async { drop(first) });
        drop(second.unwrap());
    }
}
