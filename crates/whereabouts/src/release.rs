//! Giving addresses back: the entry, then the reservation, then the record.
//!
//! Each write tests that what it changes is still the owner's. So a release is safe to repeat, to
//! kill, and to run on two nodes at once.

use std::time::Duration;

use ferrule_cni::{Code, Error};
use serde_json::{Value, json};

use crate::api::{Api, POOLS, RESERVATIONS, operation};
use crate::objects::{Claim, FREED, KEPT, NODE, Named, Owner, Pool, PoolId, Reservation, now};
use crate::record::{Record, Search, Stage, Store};

/// How long a freed address is passed over. Neighbours keep its old MAC address for minutes.
pub(crate) const REST: Duration = Duration::from_secs(300);
/// All of an object's annotations must fit in 256 KiB.
const MAX_RESTING: usize = 2048;
/// A patch may have 10,000 operations.
const MAX_TIDIED: usize = 1000;
/// The API server gives a request a minute.
pub(crate) const DOUBT: Duration = Duration::from_secs(75);
const ATTEMPTS: usize = 5;

/// What has become of an owner's entry.
#[derive(PartialEq)]
enum Fate {
    Gone,
    Kept,
    /// The Go plugin has given it to a later pod of the same name.
    Inherited,
}

/// Releases all that a record names. The caller has its turn, and has decided that it is over.
pub(crate) async fn finish(api: &Api, store: Store<'_>, mut record: Record) -> Result<(), Error> {
    if let Some(search) = record.search.take() {
        look_up(api, &search, &mut record).await?;
        if !record.claims.is_empty() {
            store.save(&record)?;
        }
    }
    let is_certain = now().as_secs() >= record.in_doubt_until;
    for claim in &record.claims {
        give_back(api, Some(store), claim, &record.owner, record.stateful_set.is_some()).await?;
    }
    if is_certain || record.claims.is_empty() {
        return store.forget(&record.key());
    }
    store.save(&Record { stage: Stage::Released, ..record })
}

/// Adds the entries that the Go plugin made for the record's attachment.
pub(crate) async fn look_up(api: &Api, search: &Search, record: &mut Record) -> Result<(), Error> {
    let mut ids = search.pools.clone();
    if let Some(slice) = &search.slice {
        let names = api.list::<Named>(POOLS).await?.into_iter().map(|pool| pool.metadata.name);
        ids.extend(
            names
                .filter(|name| name.starts_with(&slice.name))
                .map(|name| PoolId { name, ..slice.clone() }),
        );
    }
    for id in ids {
        let Some(pool) = api.get::<Pool>(POOLS, &id.name).await? else { continue };
        for (address, entry) in pool
            .entries()
            .filter(|(_, entry)| entry.is_same_attachment(&record.owner))
            .collect::<Vec<_>>()
        {
            record.owner.podref.clone_from(&entry.podref);
            record.claims.push(id.claim(&pool, address));
        }
    }
    Ok(())
}

/// With `keep`, the address stays for the next pod of the owner's name.
pub(crate) async fn give_back(
    api: &Api,
    node: Option<Store<'_>>,
    claim: &Claim,
    owner: &Owner,
    keep: bool,
) -> Result<(), Error> {
    let fate = leave_pool(api, node, claim, owner, keep).await?;
    for _ in 0..ATTEMPTS {
        let found = api.get::<Reservation>(RESERVATIONS, &claim.reservation).await?;
        let Some(Reservation { metadata, .. }) = found.filter(|it| it.is_of(owner)) else {
            return Ok(());
        };
        let disown = async |id: &str| {
            let mut notes = metadata.annotations.clone();
            notes.remove(NODE);
            let operations = [
                operation("test", &["metadata", "resourceVersion"], &metadata.resource_version),
                operation("add", &["metadata", "annotations"], notes),
                operation("add", &["spec", "containerid"], id),
            ];
            api.patch(RESERVATIONS, &claim.reservation, &operations).await
        };
        let is_done = match fate {
            Fate::Kept => disown(KEPT).await?,
            Fate::Inherited if claim.is_shared() => disown("").await?,
            _ => api.delete(RESERVATIONS, &claim.reservation, &metadata.resource_version).await?,
        };
        if is_done {
            return Ok(());
        }
    }
    Err(keeps_changing(&claim.reservation))
}

async fn leave_pool(
    api: &Api,
    node: Option<Store<'_>>,
    claim: &Claim,
    owner: &Owner,
    keep: bool,
) -> Result<Fate, Error> {
    let at = |key| ["spec", "allocations", &claim.offset, key];
    // Nearly always the entry is there, so the first attempt does not read the pool.
    let mut operations = vec![
        operation("test", &at("id"), &owner.id),
        operation("test", &at("ifname"), &owner.ifname),
    ];
    for _ in 0..ATTEMPTS {
        if keep {
            operations.push(operation("add", &at("id"), KEPT));
        } else {
            let note = format!("{FREED}{}", claim.offset);
            operations.push(operation("remove", &at("")[..3], ()));
            operations.push(operation(
                "add",
                &["metadata", "annotations", &note],
                now().as_millis().to_string(),
            ));
        }
        if patch_pool(api, node, &claim.pool, &operations).await? {
            return Ok(if keep { Fate::Kept } else { Fate::Gone });
        }
        let Some(pool) = api.get::<Pool>(POOLS, &claim.pool).await? else { return Ok(Fate::Gone) };
        match pool.spec.allocations.get(&claim.offset) {
            Some(entry) if entry.is_same_attachment(owner) => {
                operations = tidy(&pool);
                operations.push(operation("test", &at("id"), &owner.id));
            }
            Some(entry) if entry.is_same_pod(owner) && entry.id == KEPT => return Ok(Fate::Kept),
            Some(entry) if entry.is_same_pod(owner) => return Ok(Fate::Inherited),
            _ => return Ok(Fate::Gone),
        }
    }
    Err(keeps_changing(&claim.pool))
}

/// A node's calls take turns at this. The server would otherwise work each patch out anew for
/// every other that gets in ahead of it. Between nodes, the chart has the server queue them.
pub(crate) async fn patch_pool(
    api: &Api,
    node: Option<Store<'_>>,
    pool: &str,
    operations: &[Value],
) -> Result<bool, Error> {
    let _turn = match node {
        Some(store) => store.turn(&format!("pool/{pool}"), api.time_left()).await.ok(),
        None => None,
    };
    api.patch(POOLS, pool, operations).await
}

/// What a write of the pool should do on the way, to keep it small. None of it fails another's write.
pub(crate) fn tidy(pool: &Pool) -> Vec<Value> {
    let mut operations = Vec::new();
    if pool.metadata.annotations.is_empty() {
        operations.push(operation("add", &["metadata", "annotations"], json!({})));
    }
    // The server would note who wrote each field of each entry, which doubles the size and the work.
    if pool.metadata.managed_fields.is_some() {
        operations.push(operation("add", &["metadata", "managedFields"], json!([{}])));
    }
    let mut freed: Vec<_> = pool.freed().collect();
    freed.sort_by(|a, b| b.cmp(a));
    let resting =
        freed.partition_point(|(time, _)| now().saturating_sub(*time) < REST).min(MAX_RESTING);
    operations.extend(
        freed[resting..]
            .iter()
            .rev()
            .take(MAX_TIDIED)
            .flat_map(|(_, address)| forget_freed(&pool.offset(*address))),
    );
    operations
}

/// To remove what may be gone already, a patch must add it first.
pub(crate) fn forget_freed(offset: &str) -> [Value; 2] {
    ["add", "remove"]
        .map(|op| operation(op, &["metadata", "annotations", &format!("{FREED}{offset}")], ""))
}

pub(crate) fn keeps_changing(name: &str) -> Error {
    Error::new(Code::TRY_AGAIN, format_args!("the API server keeps refusing to change {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mass_deletion_does_not_make_the_next_patch_too_long() {
        let notes: Value = (1..8000).map(|offset| (format!("{FREED}{offset}"), "1")).collect();
        let pool = json!({"metadata": {"annotations": notes}, "spec": {"range": "10.0.0.0/16", "allocations": {}}});
        assert_eq!(tidy(&serde_json::from_value(pool).unwrap()).len(), 2 * MAX_TIDIED);
    }
}
