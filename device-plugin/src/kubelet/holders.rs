//! Asks the kubelet which devices its pods hold, and our own records which ones claims do.

use std::io::{self, ErrorKind};
use std::time::Duration;

use ferrule_cni::files;
use ferrule_kubelet::pod_resources::Pod;
use ferrule_kubelet::{
    Checkpoint, ClaimRecord, ClaimStore, ClaimedDevice, Devices, Error, KubeletDir, PodResources,
};

use crate::plan::{Certainty, ClaimHold, Holder, Holders};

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
    // After the last await, so that no claim is prepared between this and the plan.
    if let Err(error) = add_claims(&mut holders, &ClaimStore::new(kubelet)) {
        holders.certainty = Certainty::Unknown(error.to_string());
        holders.unread_claims = Some(error.to_string());
    }
    holders
}

/// The offers also cover the devices of a record that is damaged.
fn add_claims(holders: &mut Holders, store: &ClaimStore) -> io::Result<()> {
    let records = store.records()?;
    holders.has_claim_records = !records.is_empty();
    let records: Vec<_> = records.into_iter().flatten().collect();
    let boot_id = records.first().and_then(|_| files::boot_id().ok());
    for ClaimRecord { namespace, name, pod, boot_id: then, devices, .. } in records {
        for ClaimedDevice { id, resource, rebinding, .. } in devices {
            let is_from_earlier_boot = boot_id.as_ref().is_some_and(|now| *now != then);
            let is_rebound = rebinding.is_some() && !is_from_earlier_boot;
            let hold = ClaimHold {
                claim: format!("{namespace}/{name}"),
                is_from_earlier_boot,
                is_rebound,
            };
            holders.add_claim(&id, &resource, hold);
            let (namespace, pod, container) = (namespace.clone(), pod.clone(), String::new());
            holders.containers.push(Holder { id, resource, namespace, pod, container });
        }
    }
    holders.offers = store.offers()?.into_iter().map(|(id, offer)| (id, offer.resource)).collect();
    Ok(())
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
