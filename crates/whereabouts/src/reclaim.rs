//! Freeing addresses for which no DEL will come. Only proof of death does that.
//!
//! A node judges its own attachments. Another node's are dead only when that node has been deleted
//! or declared out of service, and the pod has left it too. A node that is cut off keeps them.

use std::path::Path;
use std::time::Duration;

use ferrule_cni::{Code, Error, files};
use serde::Deserialize;

use crate::api::{Api, NODES, PODS, Patience, STATEFUL_SETS};
use crate::objects::{KEPT, Metadata, NODE, Named, Reservation, STATEFUL_SET, now};
use crate::record::{Record, Stage, Store};
use crate::release::{finish, give_back};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
const EACH_RECORD: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub(crate) struct Node {
    pub metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Deserialize)]
struct Pod {
    spec: Spec,
}

/// Of a node or of a pod.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    taints: Vec<Taint>,
    node_name: String,
}

#[derive(Deserialize)]
struct Taint {
    key: String,
}

impl Node {
    pub(crate) fn is_in_service(&self) -> bool {
        self.spec.taints.iter().all(|taint| taint.key != OUT_OF_SERVICE)
    }
}

/// Releases this node's dead attachments. One that another call is working on is left to it.
///
/// `spare` is a kubeconfig for the records whose own has expired, or is out of the caller's sight.
pub(crate) async fn own_dead(store: Store<'_>, spare: Option<&Path>) -> Result<(), Error> {
    let (boot_id, mut failure) = (files::boot_id()?, None);
    for key in store.keys() {
        let Ok(_turn) = store.turn(&key, Duration::ZERO).await else { continue };
        let Some(record) = store.load(&key)? else {
            store.forget(&key)?;
            continue;
        };
        let is_waiting = record.stage == Stage::Released && now().as_secs() < record.in_doubt_until;
        if is_waiting || !record.is_dead(&boot_id) {
            continue;
        }
        let release =
            async |record: Record| finish(&connect(&record, EACH_RECORD)?, store, record).await;
        let mut released = release(record.clone()).await;
        if let Some(spare) = spare.filter(|spare| released.is_err() && **spare != record.kubeconfig)
        {
            released = release(Record { kubeconfig: spare.into(), ..record }).await;
        }
        if let Err(error) = released {
            // Each of the others would wait for that server too.
            if error.code() == Code::TRY_AGAIN {
                return Err(error);
            }
            failure.get_or_insert(error.context(&key));
        }
    }
    failure.map_or(Ok(()), Err)
}

/// How many attachments have ended, and still have their addresses.
pub(crate) fn owed(store: Store<'_>) -> usize {
    let records = store.keys().into_iter().filter_map(|key| store.load(&key).ok()?);
    records.filter(|record| record.stage == Stage::Ended).count()
}

pub(crate) fn connect(record: &Record, timeout: Duration) -> Result<Api, Error> {
    Api::new(
        &record.kubeconfig,
        Some(&*record.namespace).filter(|it| !it.is_empty()),
        timeout,
        Patience::Once,
    )
}

/// Frees the address if its node is gone, or it is kept for a StatefulSet that is. Says whether it did.
pub(crate) async fn if_orphaned(api: &Api, reservation: &Reservation) -> Result<bool, Error> {
    let (owner, set) = (&reservation.spec, reservation.note(STATEFUL_SET));
    let (Some(claim), Some((namespace, pod))) = (reservation.claim(), owner.podref.split_once('/'))
    else {
        return Ok(false);
    };
    let is_orphaned = match (reservation.note(NODE), set) {
        (_, Some(set)) if owner.id == KEPT => {
            api.get_in::<Named>(namespace, STATEFUL_SETS, set).await?.is_none()
        }
        (Some(node), _) => {
            // A kubelet goes on running the pods of a deleted Node until they are deleted too.
            is_gone(api, node).await?
                && (pod.is_empty()
                    || api
                        .get_in::<Pod>(namespace, PODS, pod)
                        .await?
                        .is_none_or(|pod| pod.spec.node_name != node))
        }
        (None, _) => false,
    };
    if is_orphaned {
        give_back(api, None, &claim, owner, set.is_some() && owner.id != KEPT).await?;
    }
    Ok(is_orphaned)
}

pub(crate) async fn is_gone(api: &Api, node: &str) -> Result<bool, Error> {
    Ok(api.get::<Node>(NODES, node).await?.is_none_or(|node| !node.is_in_service()))
}
