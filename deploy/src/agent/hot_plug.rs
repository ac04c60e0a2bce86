//! Watches the node's pods, and has a job run whenever one's networks annotation changes.
//!
//! The job reads the pod and its record for itself. All that is kept here is when to run one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ferrule_k8s::{PodChange, PodSummary, watch_pods};
use ferrule_multus::{NETWORK_STATUS_ANNOTATION, NETWORKS_ANNOTATION};
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::jobs::Jobs;
use crate::job::Job;

const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// After a failure, which may be a definition that is yet to be made. Each try sends an event.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

pub(super) async fn follow(kubeconfig: PathBuf, node: String, jobs: Arc<Jobs>) {
    // Each pod's annotation, by its UID. To drop one ends the task that tends it.
    let mut pods = BTreeMap::<String, watch::Sender<String>>::new();
    let mut failure = String::new();
    loop {
        let mut seen = BTreeSet::new();
        let visit = |change| match change {
            PodChange::Present(pod) if is_attached(&pod) => {
                seen.insert(pod.uid.clone());
                let now = annotation(&pod, NETWORKS_ANNOTATION);
                let known = pods.entry(pod.uid.clone()).or_insert_with(|| start(&pod, &jobs));
                if *known.borrow() != now {
                    known.send_replace(now.into());
                }
            }
            PodChange::Present(pod) | PodChange::Gone(pod) => drop(pods.remove(&pod.uid)),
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
            pods.retain(|uid, _| seen.contains(uid));
        }
        sleep(WATCH_PAUSE).await;
    }
}

fn is_attached(pod: &PodSummary) -> bool {
    pod.annotations.contains_key(NETWORK_STATUS_ANNOTATION) && !pod.host_network && !pod.is_ending
}

fn annotation<'a>(pod: &'a PodSummary, key: &str) -> &'a str {
    pod.annotations.get(key).map_or("", String::as_str)
}

/// The annotation may have changed since the pod's ADD read it, so most pods get a job at once.
fn start(pod: &PodSummary, jobs: &Arc<Jobs>) -> watch::Sender<String> {
    let networks = annotation(pod, NETWORKS_ANNOTATION);
    let status =
        serde_json::from_str::<Vec<IgnoredAny>>(annotation(pod, NETWORK_STATUS_ANNOTATION));
    let (sender, mut edits) = watch::channel(networks.to_owned());
    if !networks.is_empty() || status.is_ok_and(|entries| entries.len() > 1) {
        edits.mark_changed();
    }
    let PodSummary { namespace, name, uid, .. } = pod;
    let args = format!("K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name};K8S_POD_UID={uid}");
    tokio::spawn(tend(args, edits, jobs.clone()));
    sender
}

async fn tend(args: String, mut edits: watch::Receiver<String>, jobs: Arc<Jobs>) {
    let mut retry = None;
    loop {
        let pause = match timeout(retry.unwrap_or(Duration::MAX), edits.changed()).await {
            Ok(Err(_)) => return,
            Ok(Ok(())) => FIRST_RETRY,
            Err(_) => retry.map_or(FIRST_RETRY, |last| LONGEST_RETRY.min(2 * last)),
        };
        let outcome = jobs.run(Job::Follow(args.clone())).await;
        retry = outcome
            .inspect_err(|error| eprintln!("hot-plug failed: {}", error["msg"]))
            .err()
            .map(|_| pause);
    }
}
