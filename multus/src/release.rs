//! Undoing a record. A failed ADD, DEL, GC and the operator's commands all come here.

use std::path::PathBuf;

use ferrule_cni::Error;
use ferrule_cni::log::Log;

use crate::attach::Runner;
use crate::config::Config;
use crate::error::Result;
use crate::state::{Record, Store};

/// Runs DEL on every delegate, last first, and then removes the record.
/// Those that fail stay in the record for the next try.
pub(crate) async fn undo(runner: &Runner<'_>, record: Record) -> Result<()> {
    undo_except(runner, record, None).await
}

async fn undo_except(runner: &Runner<'_>, mut record: Record, spared: Option<&str>) -> Result<()> {
    let mut errors = Vec::new();
    let mut remaining = Vec::new();
    while let Some(mut delegate) = record.delegates.pop() {
        if Some(delegate.ifname.as_str()) == spared {
            remaining.insert(0, delegate);
        } else if let Err(error) = runner.detach(&record, &mut delegate).await {
            errors.push(error.context(format_args!("error removing container from {delegate}")));
            remaining.insert(0, delegate);
        }
    }
    if errors.is_empty() {
        remaining.iter().try_for_each(|spared| runner.forget(&record, spared))?;
        return runner.store.remove(&record.container_id);
    }
    record.delegates = remaining;
    errors.extend(runner.store.save_synced(&record).err());
    Error::all(errors)
}

impl Store {
    /// Undoes a record as DEL would. Plugins are looked for where ADD found them, then in `path`.
    ///
    /// The caller must know that the sandbox is dead.
    pub async fn release(&self, record: Record, path: &[PathBuf]) -> Result<()> {
        let log = Log::off();
        let runner = Runner::from_record(&record, self, &log, path, Config::DELEGATE_TIMEOUT);
        undo(&runner, record).await
    }

    /// Undoes all of a live sandbox's attachments but the one on `ifname`, and then forgets that one.
    /// This hands the pod over to the cluster network's own plugin, when multus leaves the node.
    pub async fn release_except(
        &self,
        record: Record,
        ifname: &str,
        path: &[PathBuf],
    ) -> Result<()> {
        let log = Log::off();
        let runner = Runner::from_record(&record, self, &log, path, Config::DELEGATE_TIMEOUT);
        undo_except(&runner, record, Some(ifname)).await
    }
}
