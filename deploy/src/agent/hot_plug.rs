//! Watches the node's pods, and has a job run whenever one's networks annotation changes.
//!
//! The job reads the pod and its record for itself. All that is kept here is when to run one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ferrule_cni::Args;
use ferrule_k8s::{PodChange, PodSummary, watch_pods};
use ferrule_multus::{NETWORK_STATUS_ANNOTATION, NETWORKS_ANNOTATION};
use serde::de::IgnoredAny;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::jobs::Jobs;
use crate::job::Job;

const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// After a failure, which may be a definition that is yet to be made. Each try sends an event.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// A tenant's networks may be slow on purpose. These leave a slot to the socket, and one to other tenants.
const AT_ONCE: usize = 3;
const AT_ONCE_IN_NAMESPACE: usize = 2;
const DEADLINE: Duration = Duration::from_secs(240);

/// What the tasks of one namespace's pods share.
struct Tenant {
    jobs: Arc<Jobs>,
    own_slots: Semaphore,
    common_slots: Arc<Semaphore>,
}

pub(super) async fn follow(kubeconfig: PathBuf, node: String, jobs: Arc<Jobs>) {
    // Each pod's annotation, by its `CNI_ARGS`. To drop one ends the task that tends it.
    let mut pods = BTreeMap::<String, watch::Sender<String>>::new();
    let (mut tenants, common_slots) = (BTreeMap::new(), Arc::new(Semaphore::new(AT_ONCE)));
    let mut failure = String::new();
    loop {
        let mut seen = BTreeSet::new();
        let visit = |change| {
            let (PodChange::Present(pod) | PodChange::Gone(pod)) = &change;
            let Some(args) = args_of(pod) else { return };
            if matches!(change, PodChange::Gone(_)) || !is_attached(pod) {
                return drop(pods.remove(&args));
            }
            let tenant = tenants.entry(pod.namespace.clone()).or_insert_with(|| {
                let own_slots = Semaphore::new(AT_ONCE_IN_NAMESPACE);
                Arc::new(Tenant {
                    jobs: jobs.clone(),
                    own_slots,
                    common_slots: common_slots.clone(),
                })
            });
            let now = annotation(pod, NETWORKS_ANNOTATION);
            let known = pods
                .entry(args.clone())
                .or_insert_with(|| start(pod, args.clone(), tenant.clone()));
            if *known.borrow() != now {
                known.send_replace(now.into());
            }
            seen.insert(args);
        };
        match watch_pods(&kubeconfig, &node, visit).await {
            Ok(()) => failure.clear(),
            Err(error) if error.to_string() == failure => {}
            Err(error) => {
                failure = error.to_string();
                eprintln!("hot-plug cannot watch the pods of node {node}: {failure}");
            }
        }
        // The others were deleted between two watches.
        if !seen.is_empty() {
            pods.retain(|args, _| seen.contains(args));
        }
        tenants.retain(|_, tenant| Arc::strong_count(tenant) > 1);
        sleep(WATCH_PAUSE).await;
    }
}

/// None for a UID that no runtime could pass on. That of a mirror pod is an annotation's text.
fn args_of(PodSummary { namespace, name, uid, .. }: &PodSummary) -> Option<String> {
    let pairs = [("K8S_POD_NAMESPACE", namespace), ("K8S_POD_NAME", name), ("K8S_POD_UID", uid)];
    let pairs = pairs.map(|(key, value)| (key.to_owned(), value.clone()));
    Some(Args::try_from(pairs.to_vec()).ok()?.to_string())
}

fn is_attached(pod: &PodSummary) -> bool {
    pod.annotations.contains_key(NETWORK_STATUS_ANNOTATION) && !pod.host_network && !pod.is_ending
}

fn annotation<'a>(pod: &'a PodSummary, key: &str) -> &'a str {
    pod.annotations.get(key).map_or("", String::as_str)
}

/// The annotation may have changed since the pod's ADD read it, so most pods get a job at once.
fn start(pod: &PodSummary, args: String, tenant: Arc<Tenant>) -> watch::Sender<String> {
    let networks = annotation(pod, NETWORKS_ANNOTATION);
    let status =
        serde_json::from_str::<Vec<IgnoredAny>>(annotation(pod, NETWORK_STATUS_ANNOTATION));
    let (sender, mut edits) = watch::channel(networks.to_owned());
    if !networks.is_empty() || status.is_ok_and(|entries| entries.len() > 1) {
        edits.mark_changed();
    }
    tokio::spawn(async move {
        let mut life = edits.clone();
        // The pod's DEL must not have to wait for a job.
        tokio::select! {
            () = tend(&args, edits, &tenant) => {}
            () = async { while life.changed().await.is_ok() {} } => {}
        }
    });
    sender
}

async fn tend(args: &str, mut edits: watch::Receiver<String>, tenant: &Tenant) {
    let mut retry = None;
    loop {
        let pause = match timeout(retry.unwrap_or(Duration::MAX), edits.changed()).await {
            Ok(Err(_)) => return,
            Ok(Ok(())) => FIRST_RETRY,
            Err(_) => retry.map_or(FIRST_RETRY, |last| LONGEST_RETRY.min(2 * last)),
        };
        let _slots = (tenant.own_slots.acquire().await, tenant.common_slots.acquire().await);
        let failure = match timeout(DEADLINE, tenant.jobs.run(Job::Follow(args.into()))).await {
            Ok(outcome) => outcome.err().map(|error| error["msg"].to_string()),
            Err(_) => Some(format!("no end in {DEADLINE:?}, so it was killed")),
        };
        retry = failure
            .inspect(|cause| eprintln!("hot-plug failed for {args:?}: {cause}"))
            .map(|_| pause);
    }
}
