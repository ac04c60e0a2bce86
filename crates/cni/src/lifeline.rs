//! Ties a child's whole process group to the life of this process.
//!
//! A runtime that gives up on a plugin kills it and calls DEL. A descendant that lived on could
//! then take an address that nothing would release. `PR_SET_PDEATHSIG` reaches only the child,
//! and plugins nest (flannel runs bridge, which runs host-local).
//!
//! So the child inherits the read end of a pipe, set up for signal-driven I/O (fcntl(2)) with its
//! process group as owner and SIGKILL as the signal. Nothing is ever written. When the write end
//! closes, by a drop or by our death, the kernel kills the group.

#![expect(unsafe_code, reason = "pre_exec and these fcntl commands have no safe wrapper")]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};

use libc::c_int;
use tokio::process::Command;

/// From `asm-generic/fcntl.h`; the libc crate lacks it.
const F_SETSIG: c_int = 10;

pub(crate) struct Lifeline {
    // Dropped first, while the pipe is sure to have a reader.
    _ours: PipeWriter,
    theirs: PipeReader,
}

impl Lifeline {
    /// Keep the value until `command` has been spawned and has ended.
    pub(crate) fn attach(command: &mut Command) -> io::Result<Self> {
        let (theirs, ours) = io::pipe()?;
        let fd = theirs.as_raw_fd();
        let arm = move || {
            fcntl(fd, libc::F_SETOWN, -std::process::id().cast_signed())?;
            fcntl(fd, F_SETSIG, libc::SIGKILL)?;
            fcntl(fd, libc::F_SETFL, libc::O_ASYNC)?;
            fcntl(fd, libc::F_SETFD, 0)
        };
        // SAFETY: `arm` calls only getpid and fcntl, which are async-signal-safe, and does not allocate.
        unsafe { command.process_group(0).pre_exec(arm) };
        Ok(Self { _ours: ours, theirs })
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
