//! Undoing a record. A failed ADD, DEL, GC, the sweep, an unplug and the operator's commands all
//! come here.

use std::pin::pin;
use std::time::Duration;

use ferrule_cni::{Code, Error, IfName};
use tokio::time::{Instant, timeout};

use crate::attach::Runner;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::state::Record;

/// A delegate that takes longer than this may run until the runtime kills us, so what has been
/// done by then is saved. Saving after each delegate would slow every DEL.
const SLOW: Duration = Duration::from_millis(500);

/// The time that a whole release may take.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    end: Instant,
    /// For the first delegate, which is undone last and is the cluster network.
    reserve: Duration,
}

impl Budget {
    pub(crate) fn new(time: Duration) -> Self {
        Self { end: Instant::now() + time, reserve: time / 5 }
    }

    pub(crate) fn left(self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    /// What one delegate gets, so that if it hangs the `waiting` ones still have their turn.
    fn share(self, waiting: usize) -> Duration {
        match waiting {
            0 => self.left(),
            1 => self.left().saturating_sub(self.reserve),
            _ => self.left().saturating_sub(self.reserve) / 2,
        }
    }
}

/// Runs DEL on every delegate, last first, and then removes the record.
/// Those that fail stay in the record for the next try.
pub(crate) async fn undo(
    runner: &Runner<'_>,
    record: Record,
    budget: Option<Budget>,
) -> Result<()> {
    undo_except(runner, record, budget, None).await
}

/// The same, but the delegate on the interface `spared` is only forgotten.
pub(crate) async fn undo_except(
    runner: &Runner<'_>,
    mut record: Record,
    budget: Option<Budget>,
    spared: Option<&str>,
) -> Result<()> {
    let is_due = |delegate: &Delegate| Some(delegate.ifname.as_str()) != spared;
    let mut errors = detach_each(runner, &mut record, budget, is_due).await;
    if errors.is_empty() {
        record.delegates.iter().try_for_each(|spared| runner.forget(&record, spared))?;
        return runner.store.remove(&record.container_id);
    }
    errors.extend(runner.store.save_synced(&record).err());
    Error::all(errors)
}

/// Takes these interfaces from a sandbox that lives on. Those that fail stay in `record`.
pub(crate) async fn unplug(
    runner: &Runner<'_>,
    record: &mut Record,
    ifnames: &[IfName],
) -> Result<()> {
    let is_due = |delegate: &Delegate| ifnames.contains(&delegate.ifname);
    record.delegates.iter_mut().filter(|it| is_due(it)).for_each(|it| it.marks.unplugging = true);
    // A full disk must not keep anything from being released.
    let _ = runner.store.save(record);
    let mut errors = detach_each(runner, record, None, is_due).await;
    errors.extend(runner.store.save_synced(record).err());
    Error::all(errors)
}

async fn detach_each(
    runner: &Runner<'_>,
    record: &mut Record,
    budget: Option<Budget>,
    is_due: impl Fn(&Delegate) -> bool,
) -> Vec<Error> {
    let mut errors = Vec::new();
    for index in (0..record.delegates.len()).rev() {
        let mut delegate = record.delegates[index].clone();
        if !is_due(&delegate) {
            continue;
        }
        let limit = budget.map_or(Duration::MAX, |budget| budget.share(index));
        match detach(runner, record, &mut delegate, limit).await {
            Ok(()) => drop(record.delegates.remove(index)),
            Err(error) => {
                errors
                    .push(error.context(format_args!("error removing container from {delegate}")));
                record.delegates[index] = delegate;
            }
        }
    }
    errors
}

async fn detach(
    runner: &Runner<'_>,
    record: &Record,
    delegate: &mut Delegate,
    limit: Duration,
) -> Result<()> {
    let mut detached = pin!(timeout(limit, runner.detach(record, delegate)));
    let outcome = match timeout(SLOW, &mut detached).await {
        Ok(outcome) => outcome,
        Err(_) => {
            // If this fails, the older record still names all that is left.
            let _ = runner.store.save(record);
            detached.await
        }
    };
    outcome.unwrap_or_else(|_| {
        let message = format_args!("no answer in its {limit:.0?} of this call, so it was killed");
        Err(Error::new(Code::TRY_AGAIN, message))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_many_delegates_hang_the_cluster_network_keeps_its_reserve() {
        let mut budget = Budget::new(Duration::from_secs(50));
        for waiting in (1..256).rev() {
            budget.end -= budget.share(waiting);
        }
        assert!(budget.share(0) > Duration::from_secs(5));
    }
}
