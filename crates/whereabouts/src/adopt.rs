//! Makes an address that the Go plugin gave to a container of this node one of our own, so that
//! it comes back after a reboot or the node's deletion too.

use std::collections::HashSet;
use std::time::Duration;

use ferrule_cni::Error;
use serde_json::json;

use crate::api::{Api, POOLS, RESERVATIONS, operation};
use crate::objects::{Pool, PoolId, Reservation, reservation_name};
use crate::record::{Record, Stage, Store};

/// `template` has all of a record but its owner and its claims.
pub(crate) async fn adopt(
    api: &Api,
    store: Store<'_>,
    template: &Record,
    node: &str,
    containers: &HashSet<String>,
    reservations: &[Reservation],
) -> Result<(), Error> {
    for pool in api.list::<Pool>(POOLS).await? {
        for (address, owner) in
            pool.entries().filter(|(_, it)| containers.contains(&it.id) && !it.ifname.is_empty())
        {
            let fresh = Record { owner: owner.clone(), stage: Stage::Attached, ..template.clone() };
            let Ok(_turn) = store.turn(&fresh.key(), Duration::ZERO).await else { continue };
            let mut record = store.load(&fresh.key())?.unwrap_or(fresh);
            let is_for_address =
                |it: &&Reservation| it.metadata.name.ends_with(&reservation_name("", address));
            let reservation = reservations.iter().filter(is_for_address).find(|it| it.is_of(owner));
            let mut claim =
                PoolId { name: pool.metadata.name.clone(), space: None }.claim(&pool, address);
            let is_noted = |it: &Reservation| {
                it.claim().is_some_and(|it| (&it.pool, &it.offset) == (&claim.pool, &claim.offset))
            };
            if record.stage != Stage::Attached || reservations.iter().any(is_noted) {
                continue;
            }
            // Its DEL may have come since the list.
            let now = api.get::<Pool>(POOLS, &claim.pool).await?;
            if now.is_none_or(|now| now.spec.allocations.get(&claim.offset) != Some(owner)) {
                continue;
            }
            claim.reservation =
                reservation.map_or(claim.reservation, |it| it.metadata.name.clone());
            record.claims.extend((!record.claims.contains(&claim)).then(|| claim.clone()));
            store.save(&record)?;
            let notes = record.notes(&claim, Some(node));
            match reservation {
                Some(Reservation { metadata, .. }) => {
                    let operations = [
                        operation(
                            "test",
                            &["metadata", "resourceVersion"],
                            &metadata.resource_version,
                        ),
                        operation("add", &["metadata", "annotations"], notes),
                        operation("add", &["spec"], owner.as_spec()),
                    ];
                    api.patch(RESERVATIONS, &claim.reservation, &operations).await?
                }
                None => {
                    let metadata = json!({"name": claim.reservation, "annotations": notes});
                    api.create(RESERVATIONS, json!({"metadata": metadata, "spec": owner.as_spec()}))
                        .await?
                }
            };
        }
    }
    Ok(())
}
