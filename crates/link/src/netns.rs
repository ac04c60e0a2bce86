use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::{io, panic, thread};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, mount_bind, unmount};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::{Error, Result};

/// From linux/magic.h.
const NSFS_MAGIC: rustix::fs::FsWord = 0x6e73_6673;

/// An open network namespace, which lives at least as long as this does.
#[derive(Debug)]
pub struct Netns(OwnedFd);

/// Tells living namespaces apart. The kernel gives a dead one's number to the next that is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct NetnsId(pub u64);

impl Netns {
    /// Opens the namespace at `path`. If it is gone, the error [`is_missing`](Error::is_missing).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // Without NONBLOCK, a path that names a FIFO would hang.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let fd = rustix::fs::open(path, flags, Mode::empty()).map_err(at(path))?;
        if rustix::fs::fstatfs(&fd).map_err(at(path))?.f_type != NSFS_MAGIC {
            return Err(Error::NotNetns { path: path.to_owned() });
        }
        Ok(Self(fd))
    }

    /// The calling thread's namespace.
    pub fn current() -> Result<Self> {
        Self::open("/proc/thread-self/ns/net")
    }

    /// Makes a namespace with no path. It ends with the last descriptor or socket that holds it.
    pub fn anonymous() -> Result<Self> {
        on_own_thread(|| {
            #[expect(unsafe_code)]
            // SAFETY: only unsharing the descriptor table (`FILES`) can break Rust's I/O safety.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
                .map_err(Error::system("make a network namespace"))?;
            Self::current()
        })?
    }

    /// Makes a namespace and mounts it on the new file `path`, where it stays until [`Netns::unpin`].
    pub fn pinned(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let netns = Self::anonymous()?;
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(at(path))?;
        File::create_new(path).map_err(at(path))?;
        if let Err(errno) =
            mount_bind(format!("/proc/thread-self/fd/{}", netns.0.as_raw_fd()), path)
        {
            let _ = fs::remove_file(path);
            return Err(at(path)(errno));
        }
        Ok(netns)
    }

    /// Unmounts and removes `path`. It is no error if that is already done.
    pub fn unpin(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        match unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Ok(()) | Err(Errno::INVAL) => fs::remove_file(path).map_err(at(path)),
            Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(at(path)(errno)),
        }
    }

    /// Its identity: the inode number that `lsns` shows.
    pub fn id(&self) -> Result<NetnsId> {
        Ok(NetnsId(
            rustix::fs::fstat(&self.0)
                .map_err(Error::system("identify a network namespace"))?
                .st_ino,
        ))
    }

    /// Runs `work` inside the namespace, on a thread that ends with it.
    ///
    /// Sockets that it opens stay there, and `/proc/sys/net` is the namespace's own. `/sys` is not.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        on_own_thread(|| {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
                .map_err(Error::system("enter the network namespace"))?;
            Ok(work())
        })?
    }
}

impl AsFd for Netns {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new()
            .spawn_scoped(scope, work)
            .map_err(Error::system("start a thread"))?;
        Ok(thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}

fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::NetnsPath { path: path.to_owned(), cause: cause.into() }
}
