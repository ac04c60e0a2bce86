//! Which devices pods hold, and through which resource.

use std::collections::{HashMap, HashSet};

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
    /// No device is held, so far.
    pub(crate) fn new(certainty: Certainty, checkpoint_only: bool) -> Self {
        Self { certainty, checkpoint_only, ..Self::default() }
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
