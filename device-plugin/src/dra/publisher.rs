//! Keeps the node's ResourceSlices as the plan has them, and ends the offers of the devices that
//! have left them.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use ferrule_k8s::{Claim, Slice, watch_slice_deletions};
use ferrule_kubelet::DRA_DRIVER;
use ferrule_pci::Sysfs;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::driver::Driver;
use super::slices::{Layout, device_name, digest};
use crate::log_once::LogOnce;

const DIGEST: &str = "ferrule/digest";
const RETRY: Duration = Duration::from_secs(2);
/// The kubelet looks for new sockets once a second.
const REGISTRATION_WAIT: Duration = Duration::from_secs(10);
/// For the scheduler to write down what it has allocated from slices that have since changed.
/// If it takes longer, prepare refuses that claim.
const GRACE: Duration = Duration::from_secs(5);
/// Between two lists of all the cluster's claims, while one that is not prepared has a leaving device.
const LIST_PERIOD: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Spec {
    pool: Generation,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Generation {
    generation: u64,
    resource_slice_count: usize,
}

pub(super) async fn run(driver: Arc<Driver>, mut layouts: watch::Receiver<Option<Layout>>) {
    let doubt = Notify::new();
    let follow = async {
        let mut failure = LogOnce::default();
        while let Ok(Some(layout)) = layouts.wait_for(Option::is_some).await.map(|it| it.clone()) {
            tokio::select! {
                biased;
                _ = layouts.changed() => continue,
                () = await_registration(&driver, &layout) => {}
            }
            let published = publish(&driver, &layout).await.context("cannot publish the DRA pools");
            let is_published = failure.check(driver.log(), published).is_some();
            driver.is_published.store(is_published, Relaxed);
            tokio::select! {
                biased;
                _ = layouts.changed() => {}
                () = doubt.notified() => {}
                () = sleep(RETRY), if !is_published => {}
                never = end_offers(&driver, &layout), if is_published => match never {},
            }
            driver.is_published.fetch_and(layouts.borrow().is_some(), Relaxed);
        }
    };
    tokio::select! {
        () = follow => {}
        never = watch_deletions(&driver, &doubt) => match never {},
    }
}

/// A pod that reaches the kubelet before its driver does is tried again only after a minute.
async fn await_registration(driver: &Driver, layout: &Layout) {
    let mut was_registered = driver.was_registered.subscribe();
    let is_ready = |&was: &bool| was || layout.0.is_empty();
    if timeout(REGISTRATION_WAIT, was_registered.wait_for(is_ready)).await.is_err() {
        driver.log().warning(format_args!(
            "no DRA pool is published until the kubelet registers the driver; \
             check that it runs, and that --kubelet-dir is its folder"
        ));
        let _ = was_registered.wait_for(is_ready).await;
    }
}

/// The kubelet deletes all slices when it starts, and ours when we have been away for a while.
async fn watch_deletions(driver: &Driver, doubt: &Notify) -> Infallible {
    let mut failure = LogOnce::default();
    loop {
        let watched = async {
            let kubeconfig = driver.settings.kubeconfig.as_deref();
            let deleted = || doubt.notify_one();
            // Once the watch has had time to begin, for what it has missed.
            let look = async {
                sleep(RETRY).await;
                doubt.notify_one();
            };
            let watch = watch_slice_deletions(kubeconfig, driver.node()?, DRA_DRIVER, deleted);
            anyhow::Ok(tokio::join!(watch, look).0?)
        };
        if failure
            .check(driver.log(), watched.await.context("cannot watch ResourceSlices"))
            .is_none()
        {
            sleep(4 * GRACE).await;
        }
    }
}

/// The scheduler uses only a whole generation. So if one write will not do, all slices get a new one.
async fn publish(driver: &Driver, layout: &Layout) -> Result<()> {
    let (node, api) = (driver.node()?, driver.api()?);
    let present: Vec<Slice<Metadata, Spec>> = api.slices_of(node, DRA_DRIVER).await?;
    let mut present: BTreeMap<_, _> =
        present.into_iter().map(|it| (it.metadata.name.clone(), it)).collect();
    let newest = present.values().map(|it| it.spec.pool.generation).max().unwrap_or(0);
    let same = Generation { generation: newest, resource_slice_count: layout.0.len() };

    let mut writes = Vec::new();
    for (place, entries) in &layout.0 {
        let name = place.slice_name(node);
        writes.push((present.remove(&name), name, *place, entries, digest(entries)));
    }
    let differs = |old: &Option<Slice<Metadata, Spec>>, digest: &String| {
        old.as_ref().is_none_or(|old| old.metadata.annotations.get(DIGEST) != Some(digest))
    };
    let is_whole =
        writes.iter().all(|(old, ..)| old.as_ref().is_some_and(|it| it.spec.pool == same));
    let changed = writes.iter().filter(|(old, .., digest)| differs(old, digest)).count();
    let keeps_generation = is_whole && present.is_empty() && changed <= 1;
    writes.retain(|(old, .., digest)| !keeps_generation || differs(old, digest));

    let generation = newest + u64::from(!keeps_generation);
    let pool =
        json!({"name": node, "generation": generation, "resourceSliceCount": layout.0.len()});
    let uid = if writes.is_empty() { String::new() } else { api.node_uid(node).await? };
    let owner =
        json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid, "controller": true});
    let slices = api.slices()?;
    // One at a time, since a slice as a tree takes most of a megabyte.
    for (old, name, place, entries, digest) in writes {
        let (entries, sysfs) =
            (entries.clone(), Sysfs::new(&driver.registrar.allocator.sysfs_root));
        let mut slice = json!({
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceSlice",
            "metadata": {"name": name, "annotations": {DIGEST: digest}, "ownerReferences": [owner]},
            "spec": {"driver": DRA_DRIVER, "nodeName": node, "pool": pool},
        });
        slice["spec"]["devices"] =
            spawn_blocking(move || place.devices(&entries, &sysfs)).await??;
        match old {
            None => slices.create(&slice).await?,
            Some(old) => {
                slice["metadata"]["resourceVersion"] = old.metadata.resource_version.into();
                slices.replace(&name, &slice).await?;
            }
        }
    }
    for Slice { metadata, .. } in present.values() {
        slices.delete(&metadata.name, &metadata.resource_version).await?;
    }
    Ok(())
}

/// For as long as `layout` is both wanted and published.
async fn end_offers(driver: &Driver, layout: &Layout) -> Infallible {
    let mut failure = LogOnce::default();
    loop {
        sleep(GRACE).await;
        let ended =
            end_untaken(driver, layout).await.context("cannot tell which devices claims have");
        match failure.check(driver.log(), ended) {
            Some(Left::Nothing) => std::future::pending().await,
            Some(Left::Prepared) => {}
            Some(Left::Allocated) | None => sleep(LIST_PERIOD).await,
        }
    }
}

/// What still has devices that have left their slices.
enum Left {
    Nothing,
    /// Only claims that have records.
    Prepared,
    Allocated,
}

async fn end_untaken(driver: &Driver, layout: &Layout) -> Result<Left> {
    let mut leaving = driver.store.offers()?;
    layout.0.values().flatten().for_each(|entry| drop(leaving.remove(&entry.id)));
    let count = leaving.len();
    for record in driver.store.records()?.into_iter().flatten() {
        record.devices.iter().for_each(|device| drop(leaving.remove(&device.id)));
    }
    let mut taken = BTreeSet::new();
    if !leaving.is_empty() {
        let node = driver.node()?;
        let visit = |claim: Claim| {
            let ours =
                claim.devices().iter().filter(|it| it.driver == DRA_DRIVER && it.pool == node);
            taken.extend(ours.filter(|it| !it.admin_access).map(|it| it.device.clone()));
        };
        driver.api()?.each_claim(visit).await?;
    }
    let unprepared = leaving.len();
    leaving.retain(|id, _| !taken.contains(&device_name(id)));
    if !leaving.is_empty() {
        driver.edit_offers(|offers| offers.retain(|id, _| !leaving.contains_key(id)))?;
        driver.ask_for_rescan();
    }
    Ok(match leaving.len() {
        ended if ended == count => Left::Nothing,
        ended if ended == unprepared => Left::Prepared,
        _ => Left::Allocated,
    })
}
