//! Running a program so that it cannot outlive the run, reading what it said, and catching signals.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use ferrule_link::Netns;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use rustix::thread::move_into_link_name_space;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::wait::poll;

/// How much of a program's output is read.
const MAX_OUTPUT: u64 = 1 << 20;
/// For a program that only asks or tells the kernel something.
const QUICK: Duration = Duration::from_secs(30);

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

/// An outside program that a check drives.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tool {
    pub name: &'static str,
    package: &'static str,
}

impl Tool {
    pub(crate) const ETHTOOL: Self = Self { name: "ethtool", package: "ethtool" };
    pub(crate) const IP: Self =
        Self { name: "ip", package: "iproute2 (Debian) or iproute (Red Hat)" };
    pub(crate) const IPERF3: Self = Self { name: "iperf3", package: "iperf3" };
    pub(crate) const NSENTER: Self = Self { name: "nsenter", package: "util-linux" };
    pub(crate) const RDMA: Self = Self { name: "rdma", ..Self::IP };
    pub(crate) const RPING: Self =
        Self { name: "rping", package: "rdmacm-utils (Debian) or librdmacm-utils (Red Hat)" };
    pub(crate) const TESTPMD: Self =
        Self { name: "dpdk-testpmd", package: "dpdk-dev (Debian) or dpdk (Red Hat)" };

    /// What to install, if it is not on the `PATH`.
    pub(crate) fn lack(self) -> Option<String> {
        let (Self { name, package }, path) = (self, std::env::var_os("PATH").unwrap_or_default());
        let is_there = std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
        (!is_there).then(|| format!("{name}, from the package {package}"))
    }
}

/// A program and its arguments, with a space between each two. No shell sees them.
pub(crate) fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).stdin(Stdio::null());
    command
}

/// How a program ended.
pub(crate) struct Output {
    /// Its standard output.
    pub text: String,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

/// Runs a [`command`] in a namespace, and kills it at `limit`.
pub(crate) fn run_in(netns: &Netns, line: &str, limit: Duration) -> Result<Output> {
    let (mut command, stdout, stderr) = (command(line), memory_file()?, memory_file()?);
    command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut process = Process::spawn_in(&mut command, netns)?;
    poll(limit, || process.0.try_wait().map(|status| status.is_some()))?;
    let name = command.get_program().display();
    let error = match process.0.try_wait()? {
        Some(status) if status.success() => None,
        Some(_) => Some(format!("{name}: {}", last_words(&contents(&stderr)?))),
        None => Some(format!("{name} did not finish in {limit:?}")),
    };
    Ok(Output { text: contents(&stdout)?, error })
}

/// The output of one that should succeed at once.
pub(crate) fn ask(netns: &Netns, line: &str) -> Result<String> {
    let Output { text, error } = run_in(netns, line, QUICK)?;
    error.map_or(Ok(text), |error| Err(anyhow!(error)))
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
