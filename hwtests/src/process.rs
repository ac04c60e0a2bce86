//! Running a program so that it cannot outlive the run, reading what it said, and catching signals.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use ferrule_link::Netns;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use rustix::thread::move_into_link_name_space;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How much of a program's output is read.
const MAX_OUTPUT: u64 = 1 << 20;

/// A child in a process group of its own, which Ctrl-C does not reach: a DEL must run to its end.
/// The group is killed when this is dropped, and the child also if the run is.
pub(crate) struct Process(pub Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let die_with_us = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
        #[expect(unsafe_code)]
        // SAFETY: the closure makes one system call and does not allocate.
        let child = unsafe { command.process_group(0).pre_exec(die_with_us) }.spawn();
        child.map(Self).with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    pub(crate) fn spawn_in(command: &mut Command, netns: &Netns) -> Result<Self> {
        // Not `Netns::run`: the child would die with the thread that started it.
        let netns = netns.as_fd().try_clone_to_owned()?;
        let enter = move || Ok(move_into_link_name_space(netns.as_fd(), None)?);
        #[expect(unsafe_code)]
        // SAFETY: the closure makes one system call and does not allocate.
        Self::spawn(unsafe { command.pre_exec(enter) })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once the child is reaped, its number may be another's.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

pub(crate) fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|dir| dir.join(program).is_file())
}

/// Gives a flag that is raised in place of ending the process, so that ports can be put back.
pub(crate) fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}

/// Stands in for a pipe, with no reader or writer to block.
pub(crate) fn memory_file() -> io::Result<File> {
    Ok(memfd_create("hwtests", MemfdFlags::CLOEXEC)?.into())
}

pub(crate) fn contents(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The end of a log, where the cause of a failure usually is.
pub(crate) fn last_words(log: &str) -> String {
    log.trim().lines().next_back().unwrap_or("no message").chars().take(500).collect()
}
