//! The programs under test, run from outside as a runtime and a kubelet would run them.

mod cni;
mod config;
mod kubelet;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};
pub(crate) use cni::{Attachment, IFNAME, Reply};
pub(crate) use config::{Config, NETWORK, describe};
pub(crate) use kubelet::{DevicePlugin, RESOURCE_PREFIX};
use rustix::fs::{Access, MemfdFlags, access, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use sha2::{Digest, Sha256};

/// How much of a program's output is read.
const MAX_OUTPUT: u64 = 1 << 20;

/// Where the programs are. Either may be missing, which skips the checks that need it.
#[derive(Debug)]
pub(crate) struct Programs {
    dir: PathBuf,
    pub sriov: Option<PathBuf>,
    pub sriovdp: Option<PathBuf>,
}

impl Programs {
    pub(crate) fn find(dir: &Path) -> Result<Self> {
        let dir = fs::canonicalize(dir).with_context(|| format!("--bin-dir {}", dir.display()))?;
        let [sriov, sriovdp] =
            ["sriov", "sriovdp"].map(|name| Some(dir.join(name)).filter(|path| path.is_file()));
        let programs = Self { dir, sriov, sriovdp };
        let dir = programs.dir.display();
        ensure!(programs.paths().next().is_some(), "{dir} has neither sriov nor sriovdp");
        for path in programs.paths() {
            access(path, Access::EXEC_OK)
                .with_context(|| format!("cannot run {}", path.display()))?;
        }
        Ok(programs)
    }

    /// Neither upstream program can say its version, so a report names each by its bytes.
    pub(crate) fn checksums(&self) -> Result<BTreeMap<String, String>> {
        let checksum = |path: &PathBuf| {
            let digest = Sha256::digest(fs::read(path)?);
            Ok((path.display().to_string(), format!("{digest:x}")))
        };
        self.paths().map(checksum).collect()
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sriov.iter().chain(&self.sriovdp)
    }
}

/// A child in a process group of its own, which Ctrl-C does not reach: a DEL must run to its end.
/// The group is killed when this is dropped, and the child also if the run is.
struct Process(Child);

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        let die_with_us = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
        #[expect(unsafe_code)]
        // SAFETY: the closure makes one system call and does not allocate.
        let child = unsafe { command.process_group(0).pre_exec(die_with_us) }.spawn();
        child.map(Self).with_context(|| format!("cannot run {}", command.get_program().display()))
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

/// Stands in for a pipe, with no reader or writer to block.
fn memory_file() -> io::Result<File> {
    Ok(memfd_create("hwtests", MemfdFlags::CLOEXEC)?.into())
}

fn contents(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The end of a log, where the cause of a failure usually is.
fn last_words(log: &str) -> String {
    log.trim().lines().next_back().unwrap_or("no message").chars().take(500).collect()
}
