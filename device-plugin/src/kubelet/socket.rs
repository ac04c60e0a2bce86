//! A listening socket's file.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::net::UnixListener;

/// Removes the file when dropped, unless someone has replaced it.
pub(crate) struct SocketFile {
    path: PathBuf,
    identity: Option<(u64, u64)>,
    /// Keeps the inode from being freed, and its number from going to a successor's socket.
    _bound: std::os::unix::net::UnixListener,
}

impl SocketFile {
    /// Listens at `path` in place of whatever is there.
    pub(crate) fn bind(path: &Path) -> io::Result<(Self, UnixListener)> {
        let _ = fs::remove_file(path);
        let listener = std::os::unix::net::UnixListener::bind(path)?;
        listener.set_nonblocking(true)?;
        let file =
            Self { path: path.into(), identity: identity(path), _bound: listener.try_clone()? };
        Ok((file, UnixListener::from_std(listener)?))
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.identity.is_some() && identity(&self.path) == self.identity
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}
