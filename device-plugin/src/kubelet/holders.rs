//! Asks the kubelet which devices its pods hold.

use std::io::ErrorKind;
use std::time::Duration;

use ferrule_kubelet::pod_resources::Pod;
use ferrule_kubelet::{Checkpoint, Devices, Error, KubeletDir, PodResources};

use crate::plan::{Certainty, Holder, Holders};

/// Changes wait for this call, and the checkpoint stands in for it.
const LIST_DEADLINE: Duration = Duration::from_millis(500);

/// Reads the checkpoint, and pod-resources too if that fails or if `thorough`.
///
/// A device is held if either says so. pod-resources leaves out init containers, and all pods
/// while a restarted kubelet waits for the API server. The checkpoint keeps deleted pods, but
/// listing makes the kubelet drop those from the next one that it writes.
pub(crate) async fn read_holders(kubelet: &KubeletDir, thorough: bool) -> Holders {
    let read_checkpoint = || Checkpoint::read(&kubelet.checkpoint());
    let socket = kubelet.pod_resources_socket();
    let mut checkpoint = read_checkpoint();
    let (mut listed, checkpoint_only) = (None, !socket.exists());
    if (thorough || checkpoint.is_err()) && !checkpoint_only {
        listed = PodResources::new(socket, LIST_DEADLINE).list_containers().await.ok();
        checkpoint = read_checkpoint();
    }

    let certainty = match &checkpoint {
        Ok(_) => Certainty::Recorded,
        Err(_) if listed.is_some() => Certainty::Recorded,
        Err(Error::Checkpoint { cause, .. })
            if cause.kind() == ErrorKind::NotFound && kubelet.device_plugins().is_dir() =>
        {
            Certainty::Unrecorded
        }
        Err(error) => Certainty::Unknown(error.to_string()),
    };
    let mut holders = Holders::new(certainty, checkpoint_only);
    let recorded = checkpoint.unwrap_or_default().pods;
    if let Some(pods) = listed {
        pods.iter().for_each(|pod| add_containers(&mut holders, pod));
        let ids = recorded.values().flat_map(Devices::values).flatten();
        holders.doubtful = ids.filter(|id| holders.of(id).is_empty()).cloned().collect();
    }
    recorded.values().for_each(|devices| add_pod(&mut holders, devices));
    holders
}

fn add_containers(holders: &mut Holders, pod: &Pod) {
    for container in &pod.containers {
        for (held, id) in
            container.devices.iter().flat_map(|it| it.ids.iter().map(move |id| (it, id)))
        {
            holders.add(id, &held.resource_name);
            holders.containers.push(Holder {
                id: id.clone(),
                resource: held.resource_name.clone(),
                namespace: pod.namespace.clone(),
                pod: pod.name.clone(),
                container: container.name.clone(),
            });
        }
    }
}

fn add_pod(holders: &mut Holders, devices: &Devices) {
    for (resource, ids) in devices {
        ids.iter().for_each(|id| holders.add(id, resource));
    }
}
