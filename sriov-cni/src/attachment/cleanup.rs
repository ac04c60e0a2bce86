//! Getting back what no DEL came for. A leak is better than a duplicate, so only proof frees anything.

use std::time::{Duration, Instant};

use ferrule_ipam::Store as Leases;

use crate::attachment::evidence::{self, Asker};
use crate::attachment::release::release;
use crate::context::Context;
use crate::error::Result;
use crate::ipam::builtin;
use crate::store::record::Record;

/// How long an ADD goes on starting to release other pods' records.
const SWEEP_DEADLINE: Duration = Duration::from_secs(1);
/// Between two tries at one record, so that an IPAM plugin that is down does not slow every ADD.
const PAUSE: Duration = Duration::from_secs(10);

/// For a bounded time, releases the records of earlier boots and those whose DEL could not free
/// their addresses. Later ADDs take the rest.
pub(crate) async fn sweep(cx: &Context<'_>, records: &[Record]) {
    let deadline = Instant::now() + SWEEP_DEADLINE;
    let has_rested = |record: &Record| {
        record.modified.and_then(|tried| tried.elapsed().ok()).is_none_or(|rest| rest >= PAUSE)
    };
    let is_over = |record: &&Record| {
        record.predates(&cx.boot_id) || (record.is_returned() && has_rested(record))
    };
    let mut records: Vec<_> = records.iter().filter(is_over).collect();
    // One whose IPAM plugin hangs must not stand before the others every time.
    fastrand::shuffle(&mut records);
    release_dead(cx, records.into_iter().take_while(|_| Instant::now() < deadline)).await;
}

/// Releases the dead attachments that have one of `leases`.
pub(crate) async fn make_room(cx: &Context<'_>, leases: &Leases) -> Result<()> {
    let is_there = |record: &&Record| builtin::leases_of(cx, record).as_ref() == Some(leases);
    release_dead(cx, cx.store.records()?.iter().filter(is_there)).await;
    Ok(())
}

/// These are other pods' records, so no failure here fails the call.
async fn release_dead(cx: &Context<'_>, records: impl Iterator<Item = &Record>) {
    for record in records {
        if let Err(error) = release_if_dead(cx, record, Asker::Onlooker).await {
            cx.log.warning(error);
        }
    }
}

/// Releases the record if no call is at work on its device and it is dead. Says whether it did.
pub(crate) async fn release_if_dead(
    cx: &Context<'_>,
    record: &Record,
    asker: Asker<'_>,
) -> Result<bool> {
    let Some((record, lock)) = cx.store.lock_record_if_free(record)? else { return Ok(false) };
    let is_dead = evidence::is_dead(cx, &record, asker)?;
    if is_dead {
        release(cx, &record, &lock).await?;
    }
    Ok(is_dead)
}
