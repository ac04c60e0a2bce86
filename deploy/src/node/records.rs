//! What is attached on a node, by Ferrule or by the Go programs, and whose it is.

use std::collections::HashMap;

use ferrule_multus::Record;
use ferrule_sriov::Summary;

pub(crate) struct Records {
    /// multus's.
    pub sandboxes: Vec<Record>,
    /// sriov's.
    pub devices: Vec<Summary>,
    /// Each sandbox's place, by its container.
    places: HashMap<String, usize>,
}

impl Records {
    pub(crate) fn new(sandboxes: Vec<Record>, devices: Vec<Summary>) -> Self {
        let places =
            sandboxes.iter().map(|sandbox| sandbox.container_id.to_string()).zip(0..).collect();
        Self { sandboxes, devices, places }
    }

    pub(crate) fn sandbox_of(&self, device: &Summary) -> Option<&Record> {
        self.sandboxes.get(*self.places.get(&device.container_id)?)
    }

    /// `namespace/name`. Go's sriov does not record it, but its multus does.
    pub(crate) fn pod_of(&self, device: &Summary) -> Option<String> {
        device.pod.clone().or_else(|| pod_name(self.sandbox_of(device)?))
    }

    /// For a message: the pod, else the container.
    pub(crate) fn owner_of(&self, device: &Summary) -> String {
        owner(self.pod_of(device), &device.container_id)
    }
}

/// Whether the device has left the attachment, and its record has stayed. Go's records are left to
/// DEL, since they do not say how to free an address.
pub(crate) fn is_unfinished(device: &Summary) -> bool {
    !device.holds_device && !device.written_by_go
}

pub(crate) fn pod_name(sandbox: &Record) -> Option<String> {
    sandbox.pod().map(|(namespace, name)| format!("{namespace}/{name}"))
}

/// For a message: the pod, else the container.
pub(crate) fn owner_of(sandbox: &Record) -> String {
    owner(pod_name(sandbox), sandbox.container_id.as_str())
}

/// Runtimes abbreviate a container to 13 characters.
fn owner(pod: Option<String>, container: &str) -> String {
    pod.map_or_else(|| format!("container {container:.13}"), |pod| format!("pod {pod}"))
}
