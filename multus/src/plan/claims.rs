//! The devices that a pod has by Dynamic Resource Allocation, and the networks that its claims name.

use std::collections::BTreeMap;

use ferrule_cni::{Code, Error};
use ferrule_k8s::{Allocated, Client, Pod, RetryingClient, Slice, StatusCode};
use ferrule_kubelet::{ClaimRecord, ClaimStore};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::inputs::Inputs;
use crate::delegate::Device;
use crate::error::{Result, invalid};
use crate::selection::{Selection, check_object_name};

/// The pod's claims, by whether our own driver has prepared them.
#[derive(Default)]
pub(super) struct Claims {
    ours: Vec<ClaimRecord>,
    others: Vec<String>,
}

#[derive(Deserialize)]
struct SliceSpec {
    pool: SlicePool,
    #[serde(default)]
    devices: Vec<SliceDevice>,
}

#[derive(Deserialize)]
struct SlicePool {
    name: String,
    generation: u64,
}

#[derive(Deserialize)]
struct SliceDevice {
    name: String,
    #[serde(default)]
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attributes {
    #[serde(rename = "k8s.cni.cncf.io/deviceID")]
    id: Value,
    #[serde(rename = "k8s.cni.cncf.io/resourceName")]
    resource: Value,
}

impl Claims {
    /// The kubelet has them prepared before it makes the sandbox, so this asks no one.
    pub(super) fn of(inputs: Inputs<'_>) -> Result<Self> {
        let Some(pod) = inputs.pod else { return Ok(Self::default()) };
        let mut others = pod.claims()?;
        if others.is_empty() {
            return Ok(Self::default());
        }
        let records = ClaimStore::new(&inputs.config.kubelet_dir()).records();
        let mut ours: Vec<_> =
            records.map_err(|error| Error::new(Code::IO, error))?.into_iter().flatten().collect();
        ours.retain(|record| record.namespace == pod.namespace() && others.contains(&record.name));
        ours.sort_by(|one, other| one.name.cmp(&other.name));
        others.retain(|name| ours.iter().all(|record| record.name != *name));
        Ok(Self { ours, others })
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = Device> {
        let all = self.ours.iter().flat_map(|record| &record.devices);
        all.map(|device| Device { id: device.id.clone(), resource: device.resource.clone() })
    }

    /// An entry for each device whose claim names a network, with the device's resource.
    /// If the annotation names that network too, its own entry gets the device.
    pub(super) fn selections(
        &self,
        annotated: &mut [Selection],
    ) -> Result<Vec<(Selection, String)>> {
        let (mut all, mut unnamed) = (Vec::new(), 0..);
        for device in self.ours.iter().flat_map(|record| &record.devices) {
            let Some(network) = &device.network else { continue };
            check_object_name("netAttachDefNamespace", &network.namespace)?;
            check_object_name("netAttachDefName", &network.name)?;
            let mut selection = Selection::of(&network.namespace, &network.name);
            let is_same = |entry: &Selection| entry.to_string() == selection.to_string();
            if annotated.iter().any(is_same) {
                let is_named = annotated.iter().any(|it| it.device_id.as_ref() == Some(&device.id));
                let open = annotated.iter_mut().find(|it| is_same(it) && it.device_id.is_none());
                if let Some(entry) = open.filter(|_| !is_named) {
                    entry.device_id = Some(device.id.clone());
                }
                continue;
            }
            let interface =
                network.interface.clone().or_else(|| Some(format!("vfnet{}", unnamed.next()?)));
            selection.interface =
                interface.map(|name| name.parse()).transpose().map_err(invalid)?;
            selection.device_id = Some(device.id.clone());
            all.push((selection, device.resource.clone()));
        }
        Ok(all)
    }

    /// Those of other drivers, which say in their slices what a device is to multus.
    pub(super) async fn foreign_devices(
        &self,
        pod: &Pod,
        api: &RetryingClient,
    ) -> Result<Vec<Device>> {
        let mut by_driver = BTreeMap::<_, Vec<_>>::new();
        for name in &self.others {
            let claim =
                optional(api, async |client| client.claim(pod.namespace(), name).await).await?;
            for device in claim
                .iter()
                .flatten()
                .filter(|claim| claim.is_local())
                .flat_map(|claim| claim.devices())
                .filter(|it| !it.admin_access)
            {
                by_driver.entry(device.driver.clone()).or_default().push(device.clone());
            }
        }
        let (node, mut devices) = (pod.node()?, Vec::new());
        for (driver, allocated) in &by_driver {
            let list = async |client: &Client| {
                client.slices_of::<IgnoredAny, SliceSpec>(&node, driver).await
            };
            let Some(slices) = optional(api, list).await? else { continue };
            for device in allocated {
                devices.extend(find(&slices, device)?);
            }
        }
        Ok(devices)
    }
}

/// None if it may not be read. A pod with a claim for a GPU must start under a role that predates DRA.
async fn optional<T>(
    api: &RetryingClient,
    request: impl AsyncFn(&Client) -> Result<T, ferrule_k8s::Error>,
) -> Result<Option<T>> {
    match api.retry_optional(request).await {
        Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => Ok(None),
        read => read
            .map(Some)
            .map_err(|error| Error::from(error).context("cannot read the pod's claims")),
    }
}

/// None if it is no network's device.
fn find(slices: &[Slice<IgnoredAny, SliceSpec>], wanted: &Allocated) -> Result<Option<Device>> {
    let of_pool =
        slices.iter().map(|slice| &slice.spec).filter(|spec| spec.pool.name == wanted.pool);
    let named = of_pool.filter_map(|spec| {
        Some((spec.pool.generation, spec.devices.iter().find(|it| it.name == wanted.device)?))
    });
    let Some((_, SliceDevice { attributes, .. })) = named.max_by_key(|(generation, _)| *generation)
    else {
        // So it is for a while after the kubelet has started.
        let Allocated { device, driver, .. } = wanted;
        return Err(Error::new(
            Code::TRY_AGAIN,
            format_args!("no ResourceSlice of {driver} on this node has the device {device}"),
        ));
    };
    let [id, resource] =
        [&attributes.id, &attributes.resource].map(|it| it["string"].as_str().map(str::to_owned));
    Ok(id.zip(resource).map(|(id, resource)| Device { id, resource }))
}
