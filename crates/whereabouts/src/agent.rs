//! What a node's agent does at its start, and the sweep of the cluster that the agents take turns at.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::{Code, Error, files};

use crate::adopt::adopt;
use crate::api::{Api, LEASES, NODES, POOLS, Patience, RESERVATIONS, operation};
use crate::objects::{BOOT, KEPT, NODE, Named, Pool, Reservation, STATEFUL_SET, age, now};
use crate::reclaim::{self, Node};
use crate::record::{Record, Store};
use crate::release::give_back;
use crate::slices;
use crate::survey::RangeUse;

/// It only spreads the work. No ADD or DEL looks at it, and two sweeps at once do no harm.
const LEASE: &str = "ferrule-whereabouts-sweep";
/// On that Lease: when the last sweep began, in Unix seconds.
const SWEPT: &str = "ferrule/swept";
const LONGER_THAN_ANY_ADD: Duration = Duration::from_secs(600);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(300);

/// One node's agent.
#[derive(Debug)]
pub struct Agent {
    kubeconfig: PathBuf,
}

impl Agent {
    /// The objects are in the namespace of the kubeconfig's context.
    pub fn new(kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.into() }
    }

    /// Frees what this node took in an earlier boot, even if it has lost its records since. Takes
    /// over the addresses that the Go plugin gave to these containers, which must be this node's.
    pub async fn start(
        &self,
        state_dir: &Path,
        node: &str,
        containers: &HashSet<String>,
    ) -> Result<(), Error> {
        let api = Api::new(&self.kubeconfig, None, SWEEP_TIMEOUT, Patience::Once)?;
        let (reservations, boot_id) =
            (api.list::<Reservation>(RESERVATIONS).await?, files::boot_id()?);
        for reservation in reservations.iter().filter(|it| it.note(NODE) == Some(node)) {
            if let Some(claim) = reservation
                .claim()
                .filter(|_| reservation.note(BOOT).is_some_and(|it| it != boot_id))
            {
                give_back(
                    &api,
                    None,
                    &claim,
                    &reservation.spec,
                    reservation.note(STATEFUL_SET).is_some(),
                )
                .await?;
            }
        }
        let template = Record {
            kubeconfig: self.kubeconfig.clone(),
            namespace: api.namespace.clone(),
            boot_id,
            ..Record::default()
        };
        adopt(&api, Store(state_dir), &template, node, containers, &reservations).await
    }

    /// Frees what deleted nodes and StatefulSets have left, and says how full each range was.
    /// None if some agent has done that within `period`.
    pub async fn sweep(&self, period: Duration) -> Result<Option<Vec<RangeUse>>, Error> {
        let api = Api::new(&self.kubeconfig, None, SWEEP_TIMEOUT, Patience::Once)?;
        if !take_turn(&api, period).await? {
            return Ok(None);
        }
        let nodes = api.list::<Node>(NODES).await?.into_iter().filter(Node::is_in_service);
        let nodes: HashSet<_> = nodes.map(|node| node.metadata.name).collect();
        let mut errors = Vec::new();
        let reservations = api.list::<Reservation>(RESERVATIONS).await?;
        for reservation in &reservations {
            // Each of these is looked at again, since a node may have joined after the list.
            if reservation.spec.id == KEPT
                || reservation.note(NODE).is_some_and(|node| !nodes.contains(node))
            {
                errors.extend(reclaim::if_orphaned(&api, reservation).await.err());
            }
        }
        let pools: Vec<Pool> = api.list(POOLS).await?;
        for Reservation { metadata, .. } in
            reservations.iter().filter(|it| is_left_by_go(it, &pools))
        {
            api.delete(RESERVATIONS, &metadata.name, &metadata.resource_version).await?;
        }
        slices::free_orphans(&api, &pools, |node| nodes.contains(node)).await?;
        errors.into_iter().next().map_or(Ok(Some(pools.iter().map(RangeUse::of).collect())), Err)
    }
}

/// Go's DEL removes an entry, and knows nothing of a reservation that is only there for our notes.
fn is_left_by_go(reservation: &Reservation, pools: &[Pool]) -> bool {
    reservation.claim().is_some_and(|claim| {
        let has_entry = |pool: &Pool| {
            pool.metadata.name == claim.pool && pool.spec.allocations.contains_key(&claim.offset)
        };
        !claim.is_shared()
            && age(&reservation.metadata.creation_timestamp) > LONGER_THAN_ANY_ADD
            && !pools.iter().any(has_entry)
    })
}

async fn take_turn(api: &Api, period: Duration) -> Result<bool, Error> {
    let missing = || {
        Error::new(
            Code::INVALID_CONFIG,
            format_args!("there is no Lease {LEASE}; the chart makes it"),
        )
    };
    let Named { mut metadata } = api.get_cached(LEASES, LEASE).await?.ok_or_else(missing)?;
    let swept = metadata.annotations.get(SWEPT).and_then(|time| time.parse().ok()).unwrap_or(0);
    // A node whose clock is ahead must not hold the others up.
    if now().as_secs().abs_diff(swept) < period.as_secs() {
        return Ok(false);
    }
    metadata.annotations.insert(SWEPT.into(), now().as_secs().to_string());
    let operations = [
        operation("test", &["metadata", "resourceVersion"], &metadata.resource_version),
        operation("add", &["metadata", "annotations"], &metadata.annotations),
    ];
    api.patch(LEASES, LEASE, &operations).await
}
