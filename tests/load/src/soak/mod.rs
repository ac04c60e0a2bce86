//! Attach and detach cycles over many VFs at once, with a runtime that misbehaves as real ones do.
//!
//! The seed fixes what happens to each pod; how the pods interleave is up to the kernel.

mod ledger;
mod pod;
mod shared;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use anyhow::{Context, Result};

use crate::call::Call;
use pod::Pod;
use shared::Soak;

/// What to do.
#[derive(clap::Args)]
pub(crate) struct Plan {
    #[arg(long)]
    cycles: u64,
    #[arg(long)]
    seed: u64,
    /// A file to make, now and then, as large as its small file system allows
    #[arg(long)]
    filler: PathBuf,
    /// The VFs' PCI addresses
    #[arg(required = true)]
    vfs: Vec<String>,
}

/// How far the workers have come.
#[derive(Default)]
struct Progress {
    next_cycle: AtomicU64,
    failed: AtomicBool,
}

impl Plan {
    /// Runs all cycles with one worker per VF, and gives the tally, or the first broken guarantee.
    pub(crate) fn run(&self) -> Result<BTreeMap<&'static str, u64>> {
        let soak = Soak { seed: self.seed, filler: self.filler.clone(), ..Soak::default() };
        let progress = Progress::default();
        thread::scope(|scope| {
            let workers: Vec<_> =
                self.vfs.iter().map(|vf| scope.spawn(|| self.work(&soak, &progress, vf))).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("workers do not panic"))
        })?;
        Ok(soak.tally.into_inner().expect("workers do not panic"))
    }

    fn work(&self, soak: &Soak, progress: &Progress, vf: &str) -> Result<()> {
        // Pods that are gone, and whose DEL is still to come, or to come again.
        let mut overdue: Vec<Call> = Vec::new();
        loop {
            let cycle = progress.next_cycle.fetch_add(1, Ordering::Relaxed);
            if cycle >= self.cycles || progress.failed.load(Ordering::Relaxed) {
                break;
            }
            let outcome = Pod::new(soak, vf, cycle).and_then(|pod| pod.live(&mut overdue));
            progress.failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
            outcome.with_context(|| format!("cycle {cycle} on {vf}"))?;
            soak.count("cycles");
        }
        overdue.iter().try_for_each(|call| soak.must(call, "DEL").map(drop))
    }
}
