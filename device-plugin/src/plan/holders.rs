//! Which devices pods hold, and through which resource.

use std::collections::{HashMap, HashSet};

#[derive(Debug, Default)]
pub(crate) struct Holders {
    resources: HashMap<String, Vec<String>>,
    pub certainty: Certainty,
    /// Devices that the checkpoint gives to a pod, but pod-resources does not.
    pub doubtful: HashSet<String>,
    /// What pod-resources lists, if it was asked.
    pub containers: Vec<Holder>,
    /// There is no pod-resources socket, so a holder may be a deleted pod.
    pub checkpoint_only: bool,
    /// The devices that prepared claims hold. [`of`](Self::of) has these too.
    pub claims: HashMap<String, ClaimHold>,
    /// Some claim awaits its unprepare, though it may hold no device.
    pub has_claim_records: bool,
    /// Why the claims' records or the offers could not be read.
    pub unread_claims: Option<String>,
    /// By device, the DRA pool through which the scheduler may have given it to a claim.
    pub offers: HashMap<String, String>,
    /// The devices that the kubelet has given to pods.
    pub by_kubelet: HashSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct ClaimHold {
    /// As `namespace/name`.
    pub claim: String,
    /// No container has the device then, until the claim is prepared again.
    pub is_from_earlier_boot: bool,
    /// It has the claim's driver for now.
    pub is_rebound: bool,
}

/// One device of one container.
#[derive(Debug)]
pub(crate) struct Holder {
    pub id: String,
    pub resource: String,
    pub namespace: String,
    pub pod: String,
    pub container: String,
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
        self.by_kubelet.insert(id.to_owned());
        self.resources.entry(id.to_owned()).or_default().push(resource.to_owned());
    }

    pub(crate) fn add_claim(&mut self, id: &str, resource: &str, hold: ClaimHold) {
        self.claims.insert(id.to_owned(), hold);
        self.resources.entry(id.to_owned()).or_default().push(resource.to_owned());
    }

    /// The resources through which pods hold the device.
    pub(crate) fn of(&self, id: &str) -> &[String] {
        self.resources.get(id).map_or(&[], Vec::as_slice)
    }

    /// Who holds the device or may do so, in words.
    pub(crate) fn describe(&self, id: &str) -> Option<String> {
        // Its prepare waits for the policy, so the policy must not wait for it.
        if self.claims.get(id).is_some_and(|it| it.is_from_earlier_boot)
            && !self.by_kubelet.contains(id)
        {
            return None;
        }
        let named = self.containers.iter().find(|holder| holder.id == id);
        match (named, self.of(id).first(), &self.certainty) {
            (Some(Holder { namespace, pod, .. }), ..) => Some(format!("pod {namespace}/{pod}")),
            (_, Some(resource), _) => Some(format!("a pod that has it through {resource}")),
            (.., Certainty::Unknown(cause)) => Some(format!("the kubelet's records ({cause})")),
            _ => None,
        }
    }

    /// The devices that live pods hold through a resource.
    pub(crate) fn count(&self, resource: &str) -> usize {
        let held = self.resources.iter().filter(|(id, _)| !self.doubtful.contains(*id));
        held.filter(|(_, resources)| resources.iter().any(|it| it == resource)).count()
    }

    /// Whether a pod holds the device, or that cannot be ruled out.
    pub(crate) fn may_hold(&self, id: &str) -> bool {
        !self.of(id).is_empty() || matches!(self.certainty, Certainty::Unknown(_))
    }
}
