//! The programs that are measured, and the memory that they take.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::table::OURS;

/// Where a probe finds the programs that it measures.
#[derive(clap::Args)]
pub(crate) struct Programs {
    #[arg(long)]
    pub(super) ours: PathBuf,
    #[arg(long)]
    peers: Option<PathBuf>,
}

impl Programs {
    pub(super) fn peer(&self, program: &str) -> Option<PathBuf> {
        let path = self.peers.as_ref()?.join(program);
        if !path.exists() {
            eprintln!("skipped: there is no {}", path.display());
        }
        path.exists().then_some(path)
    }

    /// Our program of this name, and Go's if there is one.
    pub(super) fn both(&self, program: &str) -> Vec<(&'static str, PathBuf)> {
        let go = self.peer(program).map(|path| ("Go", path));
        [(OURS, self.ours.join(program))].into_iter().chain(go).collect()
    }
}

/// A field such as `Pss:` of a process's memory totals, in KiB.
pub(super) fn memory(pid: u32, field: &str) -> Result<f64> {
    let totals = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    let line = totals.lines().find_map(|line| line.strip_prefix(field));
    Ok(line.context("no such field")?.trim_end_matches("kB").trim().parse()?)
}
