//! What the workers share: the ledger, the disk and the tally.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Mutex, RwLock};

use anyhow::Result;

use super::ledger::Ledger;
use crate::call::Call;

#[derive(Default)]
pub(super) struct Soak {
    pub(super) seed: u64,
    pub(super) filler: PathBuf,
    pub(super) ledger: Ledger,
    /// Written while the disk is full. A call that holds it for reading has no excuse to fail.
    pub(super) disk: RwLock<()>,
    /// How often each kind of event happened, to show that the abuse was real.
    pub(super) tally: Mutex<BTreeMap<&'static str, u64>>,
}

impl Soak {
    pub(super) fn count(&self, event: &'static str) {
        *self.tally.lock().expect("workers do not panic").entry(event).or_default() += 1;
    }

    /// Runs a verb that has no excuse to fail.
    pub(super) fn must(&self, call: &Call, verb: &str) -> Result<String> {
        let _room = self.disk.read().expect("workers do not panic");
        call.run(verb)
    }

    /// Runs a verb with no room on the disk, and says whether it succeeded.
    pub(super) fn on_full_disk(&self, call: &Call, verb: &str) -> Result<bool> {
        let _full = self.disk.write().expect("workers do not panic");
        let filled = io::copy(&mut io::repeat(0).take(1 << 26), &mut File::create(&self.filler)?);
        anyhow::ensure!(filled.is_err(), "the filler's file system is too large to fill");
        let succeeded = call.run(verb).is_ok();
        fs::remove_file(&self.filler)?;
        Ok(succeeded)
    }
}
