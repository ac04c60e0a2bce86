//! Attach and detach cycles over many VFs at once, with a runtime that misbehaves as real ones do.
//!
//! The seed fixes what happens to each pod; how the pods interleave is up to the kernel.

mod ledger;
mod pod;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, RwLock};
use std::thread;

use anyhow::{Context, Result};

use crate::call::Call;
use ledger::Ledger;
use pod::Pod;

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

/// What the workers share.
struct Soak<'a> {
    plan: &'a Plan,
    next_cycle: AtomicU64,
    failed: AtomicBool,
    ledger: Ledger,
    /// Written while the disk is full. A call that holds it for reading has no excuse to fail.
    disk: RwLock<()>,
    /// How often each kind of event happened, to show that the abuse was real.
    tally: Mutex<BTreeMap<&'static str, u64>>,
}

impl Plan {
    /// Runs all cycles with one worker per VF, and gives the tally, or the first broken guarantee.
    pub(crate) fn run(&self) -> Result<BTreeMap<&'static str, u64>> {
        let (next_cycle, failed, ledger, disk, tally) = Default::default();
        let soak = Soak { plan: self, next_cycle, failed, ledger, disk, tally };
        thread::scope(|scope| {
            let workers: Vec<_> = self.vfs.iter().map(|vf| scope.spawn(|| soak.work(vf))).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("workers do not panic"))
        })?;
        Ok(soak.tally.into_inner().expect("workers do not panic"))
    }
}

impl Soak<'_> {
    fn work(&self, vf: &str) -> Result<()> {
        // Pods that are gone, and whose DEL is still to come, or to come again.
        let mut overdue: Vec<Call> = Vec::new();
        loop {
            let cycle = self.next_cycle.fetch_add(1, Ordering::Relaxed);
            if cycle >= self.plan.cycles || self.failed.load(Ordering::Relaxed) {
                break;
            }
            let outcome = Pod::new(self, vf, cycle).and_then(|pod| pod.live(&mut overdue));
            self.failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
            outcome.with_context(|| format!("cycle {cycle} on {vf}"))?;
            self.count("cycles");
        }
        overdue.iter().try_for_each(|call| self.must(call, "DEL").map(drop))
    }

    fn count(&self, event: &'static str) {
        *self.tally.lock().expect("workers do not panic").entry(event).or_default() += 1;
    }

    /// Runs a verb that has no excuse to fail.
    fn must(&self, call: &Call, verb: &str) -> Result<String> {
        let _room = self.disk.read().expect("workers do not panic");
        call.run(verb)
    }

    /// Runs a verb with no room on the disk, and says whether it succeeded.
    fn on_full_disk(&self, call: &Call, verb: &str) -> Result<bool> {
        let _full = self.disk.write().expect("workers do not panic");
        let filled =
            io::copy(&mut io::repeat(0).take(1 << 26), &mut File::create(&self.plan.filler)?);
        anyhow::ensure!(filled.is_err(), "the filler's file system is too large to fill");
        let succeeded = call.run(verb).is_ok();
        fs::remove_file(&self.plan.filler)?;
        Ok(succeeded)
    }
}
