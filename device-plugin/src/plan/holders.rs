//! Which devices pods hold, and through which resource.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ferrule_kubelet::{Checkpoint, Devices, Error, PodResources};

use crate::context::Context;

/// Changes wait for this call, and the checkpoint stands in for it.
const LIST_DEADLINE: Duration = Duration::from_millis(500);
/// Far longer than the kubelet takes to record an allocation.
const RECENT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Holders {
    resources: HashMap<String, Vec<String>>,
    pub certainty: Certainty,
    /// Devices that the checkpoint gives to a pod, but pod-resources does not.
    pub doubtful: HashSet<String>,
    /// There is no pod-resources socket, so a holder may be a deleted pod.
    pub checkpoint_only: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub(crate) enum Certainty {
    /// The kubelet's records were read.
    #[default]
    Recorded,
    /// The kubelet has its folder but has recorded nothing yet.
    Unrecorded,
    /// They could not be read, for this reason.
    Unknown(String),
}

impl Holders {
    /// Reads the checkpoint, and pod-resources too if that fails or if `thorough`.
    ///
    /// A device is held if either says so. pod-resources leaves out init containers, and all pods
    /// while a restarted kubelet waits for the API server. The checkpoint keeps deleted pods, but
    /// listing makes the kubelet drop those from the next one that it writes.
    pub(crate) async fn read(context: &Context, thorough: bool) -> Self {
        let read_checkpoint = || Checkpoint::read(&context.kubelet.checkpoint());
        let socket = context.kubelet.pod_resources_socket();
        let mut checkpoint = read_checkpoint();
        let (mut listed, checkpoint_only) = (None, !socket.exists());
        if (thorough || checkpoint.is_err()) && !checkpoint_only {
            listed = PodResources::new(socket, LIST_DEADLINE).list().await.ok();
            checkpoint = read_checkpoint();
        }

        let certainty = match &checkpoint {
            Ok(_) => Certainty::Recorded,
            Err(_) if listed.is_some() => Certainty::Recorded,
            Err(Error::Checkpoint { cause, .. })
                if cause.kind() == ErrorKind::NotFound
                    && context.kubelet.device_plugins().is_dir() =>
            {
                Certainty::Unrecorded
            }
            Err(error) => Certainty::Unknown(error.to_string()),
        };
        let mut holders = Self { certainty, checkpoint_only, ..Self::default() };
        let recorded = checkpoint.unwrap_or_default().pods;
        if let Some(pods) = listed {
            pods.iter().for_each(|pod| holders.add_pod(&pod.devices));
            let ids = recorded.values().flat_map(Devices::values).flatten();
            holders.doubtful = ids.filter(|id| holders.of(id).is_empty()).cloned().collect();
        }
        recorded.values().for_each(|devices| holders.add_pod(devices));
        // Last, with no await between this and the caller's use, so that none is missed.
        context.recent.add_to(&mut holders);
        holders
    }

    fn add_pod(&mut self, devices: &Devices) {
        for (resource, ids) in devices {
            ids.iter().for_each(|id| self.add(id, resource));
        }
    }

    pub(crate) fn add(&mut self, id: &str, resource: &str) {
        self.resources.entry(id.to_owned()).or_default().push(resource.to_owned());
    }

    /// The resources through which pods hold the device.
    pub(crate) fn of(&self, id: &str) -> &[String] {
        self.resources.get(id).map_or(&[], Vec::as_slice)
    }

    /// Whether a pod holds the device, or that cannot be ruled out.
    pub(crate) fn may_hold(&self, id: &str) -> bool {
        !self.of(id).is_empty() || matches!(self.certainty, Certainty::Unknown(_))
    }
}

/// Allocations that the kubelet may not have recorded yet, by device.
#[derive(Default)]
pub(crate) struct RecentAllocations(Mutex<HashMap<String, (String, Instant)>>);

impl RecentAllocations {
    pub(crate) fn note(&self, id: &str, resource: &str) {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.insert(id.to_owned(), (resource.to_owned(), Instant::now()));
    }

    fn add_to(&self, holders: &mut Holders) {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, (_, at)| at.elapsed() < RECENT);
        recent.iter().for_each(|(id, (resource, _))| holders.add(id, resource));
    }
}
