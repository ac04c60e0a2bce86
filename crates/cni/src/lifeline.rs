//! Ties a child's whole process group to the life of this process.
//!
//! A runtime that gives up on a plugin kills it and calls DEL. A descendant that lived on could
//! then take an address that nothing would release. `PR_SET_PDEATHSIG` reaches only the child,
//! and plugins nest (flannel runs bridge, which runs host-local).
//!
//! So the child inherits the read end of a pipe, set up for signal-driven I/O (fcntl(2)) with its
//! process group as owner and SIGKILL as the signal. Nothing is ever written. When the write end
//! closes, by a drop or by our death, the kernel kills the group.
//!
//! We set that up after the spawn, on the open file that both share: a `pre_exec` hook would make
//! std use fork, which copies our page tables, in place of `posix_spawn`. If we die in between,
//! the plugin has not been given its config, and fails by itself.

#![expect(unsafe_code, reason = "these fcntl commands have no safe wrapper")]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};

use libc::c_int;
use tokio::process::{Child, Command};

/// From `asm-generic/fcntl.h`; the libc crate lacks it.
const F_SETSIG: c_int = 10;

pub(crate) struct Lifeline {
    // Dropped first, while the pipe is sure to have a reader.
    _ours: PipeWriter,
    theirs: PipeReader,
}

impl Lifeline {
    /// Spawns `command` in a group of its own. Keep the lifeline until the child has ended.
    pub(crate) fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let (theirs, ours) = io::pipe()?;
        let fd = theirs.as_raw_fd();
        // Another thread's child may inherit it too. That is harmless: only the owner is signalled.
        fcntl(fd, libc::F_SETFD, 0)?;
        let child = command.process_group(0).spawn()?;
        let group = child.id().ok_or(io::ErrorKind::NotFound)?.cast_signed();
        fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC)?;
        fcntl(fd, libc::F_SETOWN, -group)?;
        fcntl(fd, F_SETSIG, libc::SIGKILL)?;
        fcntl(fd, libc::F_SETFL, libc::O_ASYNC)?;
        Ok((child, Self { _ours: ours, theirs }))
    }

    /// Spares what a plugin that ended by itself has left running on purpose.
    pub(crate) fn release(self) -> io::Result<()> {
        fcntl(self.theirs.as_raw_fd(), libc::F_SETFL, 0)
    }
}

fn fcntl(fd: RawFd, command: c_int, argument: c_int) -> io::Result<()> {
    // SAFETY: every command used here takes an integer and touches no memory of ours.
    if unsafe { libc::fcntl(fd, command, argument) } == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
