//! What is attached on a node, by Ferrule or by the Go programs, and whose it is.

use ferrule_multus::Record;
use ferrule_sriov::Summary;

pub(crate) struct Records {
    /// multus's.
    pub sandboxes: Vec<Record>,
    /// sriov's.
    pub devices: Vec<Summary>,
}

impl Records {
    pub(crate) fn sandbox_of(&self, device: &Summary) -> Option<&Record> {
        self.sandboxes.iter().find(|sandbox| holds(sandbox, device))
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

pub(crate) fn holds(sandbox: &Record, device: &Summary) -> bool {
    sandbox.container_id.as_str() == device.container_id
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
