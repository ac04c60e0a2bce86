//! Getting back what no DEL came for. A leak is better than a duplicate, so only proof frees anything.

use std::time::{Duration, Instant};

use ferrule_ipam::Store as Leases;

use crate::attachment::evidence::{self, Asker};
use crate::attachment::release::release;
use crate::context::Context;
use crate::error::Result;
use crate::ipam::builtin;
use crate::store::record::Record;

/// How long an ADD goes on starting to release other pods' records of earlier boots.
const SWEEP_DEADLINE: Duration = Duration::from_secs(1);

/// Releases records of earlier boots for a bounded time. Later ADDs take the rest.
pub(crate) async fn sweep(cx: &Context<'_>, mut records: Vec<Record>) {
    let deadline = Instant::now() + SWEEP_DEADLINE;
    records.retain(|record| record.predates(&cx.boot_id));
    // One whose IPAM plugin hangs must not stand before the others every time.
    fastrand::shuffle(&mut records);
    release_dead(cx, records.iter().take_while(|_| Instant::now() < deadline)).await;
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
