//! Choosing an address of one range, and taking it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ferrule_cni::{Code, Error};
use serde_json::json;

use crate::api::{Api, POOLS, RESERVATIONS, operation};
use crate::objects::{Claim, KEPT, Named, Owner, Pool, PoolId, Reservation, SIZE, now};
use crate::range::{Range, address_in, invalid, number};
use crate::record::{Record, Store};
use crate::release::{REST, forget_freed, give_back, keeps_changing, patch_pool, tidy};
use crate::{beside_go, reclaim};

/// The choice is among this many of the lowest free addresses. Go drops an entry past offset 2^63.
const CHOICE: u128 = 1 << 16;
/// etcd stores no object over 1.5 MiB, and the pool's annotations need room too.
const MAX_ENTRY_BYTES: usize = 1400 << 10;
/// After this many addresses that others had reserved, reading all reservations is cheaper than guessing.
const GUESSES: usize = 8;

/// One ADD.
pub(crate) struct Taker<'a> {
    pub api: &'a Api,
    pub store: Store<'a>,
    pub record: &'a mut Record,
    pub node: Option<String>,
    pub sleep_for_race: Duration,
    /// What this ADD has so far.
    pub held: Vec<Claim>,
}

impl Taker<'_> {
    pub(crate) async fn take(&mut self, id: &PoolId, range: &Range) -> Result<IpAddr, Error> {
        // The cache may lack what an earlier ADD of this attachment wrote.
        let cached = if self.record.claims.len() == self.held.len() {
            self.api.get_cached(POOLS, &id.name).await?
        } else {
            None
        };
        let mut pool = match cached {
            Some(pool) => pool,
            None => self.read(id, range).await?,
        };
        let (mut passed, mut has_reclaimed) = (BTreeSet::new(), false);
        for attempt in 1.. {
            let former = self.former(id, &pool, range, &passed);
            let choice = match &former {
                Some((address, entry)) if entry.id == KEPT || entry.id == self.record.owner.id => {
                    Some(*address)
                }
                Some(_) => None,
                None => choose(range, &pool, &passed).filter(|_| pool.bytes() < MAX_ENTRY_BYTES),
            };
            let Some(address) = choice else {
                if has_reclaimed {
                    return Err(refusal(id, range, &pool, former));
                }
                self.reclaim(former.map(|(address, _)| id.claim(&pool, address))).await?;
                (pool, has_reclaimed) = (self.read(id, range).await?, true);
                continue;
            };
            if self
                .try_address(id, &pool, range, address, former.as_ref().map(|(_, entry)| entry))
                .await?
            {
                return Ok(address);
            }
            if former.is_some_and(|(_, entry)| entry.id == KEPT) {
                let message = format_args!(
                    "{address} is kept for this pod, and its last node has not let go of it yet"
                );
                return Err(Error::new(Code::TRY_AGAIN, message));
            }
            passed.insert(address);
            if attempt % GUESSES == 0 {
                pool = self.read(id, range).await?;
                let reservations = self.api.list::<Named>(RESERVATIONS).await?;
                passed.extend(
                    reservations.iter().filter_map(|it| id.reserved_by(&pool, &it.metadata.name)),
                );
            }
        }
        unreachable!("the requests end at their deadline")
    }

    /// The pool as it is now. It is made on first use.
    async fn read(&self, id: &PoolId, range: &Range) -> Result<Pool, Error> {
        loop {
            if let Some(pool) = self.api.get(POOLS, &id.name).await? {
                return Ok(pool);
            }
            let metadata =
                json!({"name": id.name, "annotations": {SIZE: range.usable.count().to_string()}});
            let spec = json!({"range": range.subnet, "allocations": {}});
            self.api.create(POOLS, json!({"metadata": metadata, "spec": spec})).await?;
        }
    }

    /// The entry whose address this attachment is to have again: its own, one that is kept for its
    /// pod, or with `sticky_addresses` that of the last pod of its name.
    fn former(
        &self,
        id: &PoolId,
        pool: &Pool,
        range: &Range,
        passed: &BTreeSet<IpAddr>,
    ) -> Option<(IpAddr, Owner)> {
        let owner = &self.record.owner;
        let rank = |entry: &Owner| match entry.is_same_pod(owner) {
            _ if entry.is_same_attachment(owner) => Some(0),
            true if entry.id == KEPT => Some(1),
            true if self.record.stateful_set.is_some() => Some(2),
            _ => None,
        };
        let ranked =
            pool.entries().filter_map(|(address, entry)| Some((rank(entry)?, address, entry)));
        let open = ranked.filter(|(_, address, _)| {
            range.has(*address)
                && !passed.contains(address)
                && !self.held.contains(&id.claim(pool, *address))
        });
        open.min_by_key(|(rank, ..)| *rank).map(|(_, address, entry)| (address, entry.clone()))
    }

    /// Frees what is proven dead on this node, and `wanted` if its node is gone.
    async fn reclaim(&self, wanted: Option<Claim>) -> Result<(), Error> {
        // What fails here stays recorded, and is no reason to fail this pod.
        let _ = reclaim::own_dead(self.store, None).await;
        let Some(claim) = wanted else { return Ok(()) };
        match self.api.get(RESERVATIONS, &claim.reservation).await? {
            Some(reservation) => reclaim::if_orphaned(self.api, &reservation).await.map(drop),
            None => Ok(()),
        }
    }

    /// False if another has got there first. `entry` is the one to take over.
    async fn try_address(
        &mut self,
        id: &PoolId,
        pool: &Pool,
        range: &Range,
        address: IpAddr,
        entry: Option<&Owner>,
    ) -> Result<bool, Error> {
        let (claim, unanswered) = (id.claim(pool, address), self.api.unanswered());
        let is_new = !self.record.claims.contains(&claim);
        self.record.claims.extend(is_new.then(|| claim.clone()));
        self.store.save(self.record)?;
        let owner = &self.record.owner;
        if self.reserve(&claim).await? {
            tokio::time::sleep(self.sleep_for_race).await;
            let is_taken = self.enter(&claim, pool, range, entry).await?
                && match id.space.as_deref().filter(|_| entry.is_none()) {
                    Some(space) => {
                        beside_go::is_safe(self.api, space, &claim, address, owner).await?
                    }
                    None => true,
                };
            if is_taken {
                self.held.push(claim);
                return Ok(true);
            }
            give_back(self.api, Some(self.store), &claim, owner, false).await?;
        }
        if is_new && self.api.unanswered() == unanswered {
            self.record.claims.pop();
        }
        Ok(false)
    }

    async fn reserve(&self, claim: &Claim) -> Result<bool, Error> {
        let owner = &self.record.owner;
        let notes = self.record.notes(claim, self.node.as_deref());
        let spec = owner.as_spec();
        let object =
            json!({"metadata": {"name": claim.reservation, "annotations": notes}, "spec": spec});
        if self.api.create(RESERVATIONS, object).await? {
            return Ok(true);
        }
        let read = async || self.api.get::<Reservation>(RESERVATIONS, &claim.reservation).await;
        let Some(found) = read().await? else { return Ok(false) };
        if found.spec.id != KEPT || !found.spec.is_same_pod(owner) {
            return Ok(found.spec.is_same_attachment(owner)
                || found.is_of(owner) && self.has_entry(claim).await?);
        }
        let mut operations = vec![
            operation("test", &["metadata", "resourceVersion"], &found.metadata.resource_version),
            operation("add", &["spec"], spec),
        ];
        operations.extend(
            notes
                .iter()
                .map(|(key, value)| operation("add", &["metadata", "annotations", key], value)),
        );
        Ok(self.api.patch(RESERVATIONS, &claim.reservation, &operations).await?
            || read().await?.is_some_and(|it| it.is_of(owner)))
    }

    /// Writes one entry and tests no other, so the writers of different addresses do not fail each other.
    async fn enter(
        &self,
        claim: &Claim,
        pool: &Pool,
        range: &Range,
        entry: Option<&Owner>,
    ) -> Result<bool, Error> {
        let at = ["spec", "allocations", &claim.offset, "id"];
        let mut operations = tidy(pool);
        operations.extend([
            entry.map_or_else(
                || operation("test", &at[..3], ()),
                |entry| operation("test", &at, &entry.id),
            ),
            operation("add", &at[..3], &self.record.owner),
            operation("add", &["metadata", "annotations", SIZE], range.usable.count().to_string()),
        ]);
        operations.extend(forget_freed(&claim.offset));
        Ok(patch_pool(self.api, Some(self.store), &claim.pool, &operations).await?
            || self.has_entry(claim).await?)
    }

    async fn has_entry(&self, claim: &Claim) -> Result<bool, Error> {
        let pool = self
            .api
            .get::<Pool>(POOLS, &claim.pool)
            .await?
            .ok_or_else(|| keeps_changing(&claim.pool))?;
        Ok(pool
            .spec
            .allocations
            .get(&claim.offset)
            .is_some_and(|entry| entry.is_same_attachment(&self.record.owner)))
    }
}

/// A free address at random, so that nodes seldom want the same. If all are resting, the one that was freed first.
pub(crate) fn choose(range: &Range, pool: &Pool, passed: &BTreeSet<IpAddr>) -> Option<IpAddr> {
    let mut free = range.usable.clone();
    let taken: BTreeSet<_> =
        pool.entries().map(|(address, _)| address).chain(passed.iter().copied()).collect();
    taken.into_iter().for_each(|address| free.remove(number(address), number(address)));
    let is_resting = |&(time, address): &(Duration, IpAddr)| {
        now().saturating_sub(time) < REST && free.contains(number(address))
    };
    let resting: Vec<_> = pool.freed().filter(is_resting).collect();
    resting.iter().for_each(|&(_, address)| free.remove(number(address), number(address)));
    match free.count().min(CHOICE) {
        0 => resting.into_iter().min().map(|(_, address)| address),
        count => address_in(range.subnet, free.nth(fastrand::u128(..count))?),
    }
}

fn refusal(id: &PoolId, range: &Range, pool: &Pool, former: Option<(IpAddr, Owner)>) -> Error {
    let (subnet, name) = (range.subnet, &id.name);
    match former {
        Some((address, entry)) => Error::new(
            Code::TRY_AGAIN,
            format_args!(
                "{address} is still held by this pod's earlier container {:.13}; `ferrule status --addresses` shows its node; if that is gone for good, delete the Node",
                entry.id
            ),
        ),
        None if pool.bytes() >= MAX_ENTRY_BYTES => invalid(format_args!(
            "the IPPool {name} has {} entries, and no object can be larger; set node_slice_size, or use several networks",
            pool.spec.allocations.len()
        )),
        None => Error::new(
            Code::TRY_AGAIN,
            format_args!(
                "all {} addresses of {subnet} are taken; widen the range, or see who has them with `ferrule status --addresses`",
                range.usable.count()
            ),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::FREED;

    #[test]
    fn a_freed_address_goes_out_last_and_the_longest_rested_first() {
        let ago = |seconds| (now() - Duration::from_secs(seconds)).as_millis().to_string();
        let freed = |offset| format!("{FREED}{offset}");
        let annotations =
            json!({freed(2): ago(5), freed(3): ago(9), freed(4): ago(301), freed(1): ago(20)});
        let spec = json!({"range": "10.0.0.0/29", "allocations": {"1": {"id": "a"}, "x": {}}});
        let pool: Pool =
            serde_json::from_value(json!({"metadata": {"annotations": annotations}, "spec": spec}))
                .unwrap();
        for _ in 0..20 {
            let (mut passed, mut order) = (BTreeSet::new(), Vec::new());
            while let Some(address) = choose(&Range::whole(pool.spec.range), &pool, &passed) {
                passed.insert(address);
                order.push(pool.offset(address));
            }
            order[..3].sort();
            assert_eq!(order, ["4", "5", "6", "3", "2"]);
        }
    }

    #[test]
    fn a_wide_range_keeps_to_the_offsets_that_go_can_read() {
        let pool: Pool = serde_json::from_value(
            json!({"metadata": {}, "spec": {"range": "fd00::/8", "allocations": {}}}),
        )
        .unwrap();
        let address = choose(&Range::whole(pool.spec.range), &pool, &BTreeSet::new()).unwrap();
        assert!(pool.offset(address).parse::<u128>().unwrap() <= CHOICE);
    }
}
