//! Which of the pod's devices each network gets.

use std::io::ErrorKind;
use std::time::Duration;

use ferrule_cni::{Code, Error};
use ferrule_k8s::Pod;
use ferrule_kubelet::{Checkpoint, ClaimStore, Devices, KubeletDir, PodResources};

use super::claims::Claims;
use super::inputs::Inputs;
use super::wanted::Wanted;
use crate::delegate::Device;
use crate::error::{Result, invalid};
use crate::events::Events;

const KUBELET_TIMEOUT: Duration = Duration::from_secs(10);

/// One entry for each network. The kubelet is asked only if some network needs a device.
/// `in_use` has the devices that a running pod's networks have already.
pub(super) async fn assign(
    all: &[Wanted],
    in_use: &[&Device],
    inputs: Inputs<'_>,
    events: &mut Events,
) -> Result<Vec<Option<Device>>> {
    let needs_device =
        |wanted: &Wanted| wanted.resource.is_some() || wanted.selection.device_id.is_some();
    let Some(pod) = inputs.pod.filter(|_| all.iter().any(needs_device)) else {
        return Ok(vec![None; all.len()]);
    };
    let kubelet = &inputs.config.kubelet_dir();
    let mut held = held_by(pod, kubelet).await?;
    let claims = Claims::of(inputs)?;
    add(&mut held, claims.devices());
    if let Some(api) = inputs.api.filter(|_| share(all, &held, in_use, &[]).is_err()) {
        add(&mut held, claims.foreign_devices(pod, api).await?);
    }
    let mut markers = Vec::new();
    for resource in all.iter().filter_map(|wanted| wanted.resource.as_ref()) {
        if held.get(resource).is_none_or(Vec::is_empty) && !markers.contains(resource) {
            let ids = unreported(pod, resource, kubelet)?;
            if ids.as_ref().is_none_or(Vec::is_empty) {
                check_not_dra(resource, kubelet)?;
            }
            match ids {
                Some(ids) => drop(held.insert(resource.clone(), ids)),
                None => markers.push(resource.clone()),
            }
        }
    }
    let devices = share(all, &held, in_use, &markers)?;
    for (wanted, device) in all.iter().zip(&devices) {
        if let (Some(resource), None) = (&wanted.resource, device) {
            let name = wanted.name();
            let message = format_args!(
                "network {name:?} gets no device, since no device plugin on this node serves {resource}"
            );
            events.warn("NoDevice", message);
        }
    }
    Ok(devices)
}

fn add(held: &mut Devices, devices: impl IntoIterator<Item = Device>) {
    for Device { id, resource } in devices {
        let ids = held.entry(resource).or_default();
        if let Err(place) = ids.binary_search(&id) {
            ids.insert(place, id);
        }
    }
}

/// The kubelet knows nothing of such a pool, which would make it look like a mere marker.
fn check_not_dra(resource: &str, kubelet: &KubeletDir) -> Result<()> {
    let offers = ClaimStore::new(kubelet).offers().unwrap_or_default();
    if offers.values().any(|offer| offer.published && offer.resource == resource) {
        return Err(invalid(format_args!(
            "the pod has no device of {resource}, which this node serves by DRA; give the pod a claim for one"
        )));
    }
    Ok(())
}

/// The pod's devices of a resource that the kubelet reported none of. None if no device plugin
/// serves it: some resources only mark nodes, such as those that have a bridge.
fn unreported(pod: &Pod, resource: &str, kubelet: &KubeletDir) -> Result<Option<Vec<String>>> {
    let mut checkpoint = match Checkpoint::read(&kubelet.checkpoint()) {
        Err(ferrule_kubelet::Error::Checkpoint { cause, .. })
            if cause.kind() == ErrorKind::NotFound =>
        {
            return Ok(None);
        }
        read => read.map_err(unknown)?,
    };
    let ids = checkpoint.pods.get_mut(pod.uid_on_node()).and_then(|held| held.remove(resource));
    let ids = ids.unwrap_or_default();
    if ids.is_empty() && !checkpoint.resources.contains(resource) {
        return Ok(None);
    }
    if ids.is_empty() && pod.requests(resource)? {
        let message = format_args!(
            "the pod requests {resource}, but the kubelet has given it no such device; \
             if this lasts, check the device plugin and recreate the pod"
        );
        return Err(Error::new(Code::TRY_AGAIN, message));
    }
    Ok(Some(ids))
}

/// From the pod-resources API, else the checkpoint. A failure is never taken for "no devices".
async fn held_by(pod: &Pod, kubelet: &KubeletDir) -> Result<Devices> {
    let socket = kubelet.pod_resources_socket();
    let mut failure = None;
    if socket.exists() {
        match PodResources::new(&socket, KUBELET_TIMEOUT).get(pod.namespace(), pod.name()).await {
            Ok(Some(devices)) => return Ok(devices),
            Ok(None) => failure = Some("the kubelet does not know this pod".to_owned()),
            Err(error) => failure = Some(error.to_string()),
        }
    }
    let stored = Checkpoint::read(&kubelet.checkpoint())
        .map(|mut checkpoint| checkpoint.pods.remove(pod.uid_on_node()));
    let cause = match (stored, failure) {
        (Ok(Some(devices)), _) => return Ok(devices),
        (Ok(None), None) => return Ok(Devices::new()),
        (_, Some(failure)) => failure,
        (Err(error), None) => {
            format!("there is no {}, and {error}; check \"kubeletDir\"", socket.display())
        }
    };
    Err(unknown(cause))
}

fn unknown(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::TRY_AGAIN, format_args!("cannot learn the pod's devices: {cause}"))
}

/// A network that names a `deviceID` gets that one. The others take what is left, lowest ID first.
fn share(
    all: &[Wanted],
    held: &Devices,
    in_use: &[&Device],
    markers: &[String],
) -> Result<Vec<Option<Device>>> {
    let of_resource = |(resource, ids): (&String, &Vec<String>)| {
        ids.iter()
            .map(|id| Device { id: id.clone(), resource: resource.clone() })
            .collect::<Vec<_>>()
    };
    let mut free: Vec<Device> = held.iter().flat_map(of_resource).collect();
    // A cached result names a device without its resource.
    free.retain(|free| {
        !in_use.iter().any(|used| used.id == free.id && (used.resource.is_empty() || *used == free))
    });
    let mut take = |resource: Option<&str>, id: Option<&str>| {
        let fits = |device: &Device| {
            resource.is_none_or(|resource| resource == device.resource)
                && id.is_none_or(|id| id == device.id)
        };
        free.iter().position(fits).map(|index| free.remove(index))
    };

    let mut devices = vec![None; all.len()];
    for (wanted, device) in all.iter().zip(&mut devices) {
        if let Some(id) = &wanted.selection.device_id {
            *device = Some(
                take(wanted.resource.as_deref(), Some(id)).ok_or_else(|| not_held(wanted, id))?,
            );
        }
    }
    for (wanted, device) in all.iter().zip(&mut devices).filter(|(_, device)| device.is_none()) {
        let Some(resource) = &wanted.resource else { continue };
        *device = take(Some(resource), None);
        let count = held.get(resource).map_or(0, Vec::len);
        if device.is_none() && !markers.contains(resource) {
            let users = all.iter().filter(|other| other.resource.as_ref() == Some(resource));
            let earlier = in_use.iter().filter(|used| used.resource == *resource);
            let needed = (users.count() + earlier.count()).max(count + 1);
            return Err(invalid(format_args!(
                "network {:?} needs a device of {resource}, and the pod has {count} for the {needed} it needs; \
                 set `{resource}: {needed}` in a container's resources.limits",
                wanted.name()
            )));
        }
    }
    Ok(devices)
}

fn not_held(wanted: &Wanted, id: &str) -> Error {
    let name = wanted.name();
    invalid(format_args!(
        "network {name:?}: deviceID {id:.64} is not a free device of this pod for this network"
    ))
}

#[cfg(test)]
mod tests {
    use ferrule_cni::Network;

    use super::*;

    /// Each network is `resource`, `resource=deviceID` or `=deviceID`. No plugin serves `marker`.
    fn shared(networks: &[&str]) -> Result<Vec<String>> {
        let wanted = |text: &&str| {
            let (resource, id) =
                text.split_once('=').map_or((*text, None), |(resource, id)| (resource, Some(id)));
            let mut wanted = Wanted::new(
                Network::from_json(&serde_json::json!({"name": "n", "type": "t"})).unwrap(),
            );
            wanted.resource = (!resource.is_empty()).then(|| resource.to_owned());
            wanted.selection.device_id = id.map(str::to_owned);
            wanted
        };
        let held = Devices::from([
            ("a".into(), vec!["a1".into(), "a2".into()]),
            ("b".into(), vec!["b1".into()]),
        ]);
        let all: Vec<_> = networks.iter().map(wanted).collect();
        let devices = share(&all, &held, &[], &["marker".into()])?;
        Ok(devices
            .into_iter()
            .map(|device| device.map(|device| device.id).unwrap_or_default())
            .collect())
    }

    #[test]
    fn devices_go_out_in_order_after_the_named_ones() {
        assert_eq!(shared(&["", "a", "b", "a", "marker"]).unwrap(), ["", "a1", "b1", "a2", ""]);
        assert_eq!(shared(&["a", "a=a1", "=b1"]).unwrap(), ["a2", "a1", "b1"]);
    }

    #[test]
    fn a_shortage_names_the_resource_and_the_count_to_request() {
        for (networks, fix) in [
            (&["a", "a", "a"][..], "`a: 3`"),
            (&["forgotten"], "`forgotten: 1`"),
            (&["b", "=b1"], "`b: 2`"),
        ] {
            let error = shared(networks).unwrap_err().to_string();
            assert!(error.contains(fix), "{error}");
        }
    }

    #[test]
    fn only_the_pods_own_devices_can_be_named_and_each_once() {
        for networks in [&["=other"][..], &["a=b1"], &["a=a1", "=a1"]] {
            assert!(
                shared(networks).unwrap_err().to_string().contains("not a free device"),
                "{networks:?}"
            );
        }
    }
}
