//! From a prepared claim to what its containers get.
//!
//! `PCIDEVICE_*` must list exactly one container's devices, which may come from several claims. The
//! kubelet's call does not say who gets which, so the pod is read.

use anyhow::{Context, Result};
use ferrule_k8s::{Allocated, ClaimUse, Client};
use ferrule_kubelet::{ClaimRecord, ClaimedDevice, dra};

use super::driver::Driver;
use super::prepare::{Prepared, assignment};
use super::slices::device_name;
use crate::allocation::{ClaimSpec, ClaimedShare, SharedNodes};

/// Writes the claim's CDI spec, and returns its devices for the kubelet. The pod's other claims must
/// have their records by now.
pub(super) async fn hand_over(
    driver: &Driver,
    api: &Client,
    prepared: Prepared,
) -> Result<Vec<dra::Device>> {
    let Prepared { record, watched } = prepared;
    let mut containers = Vec::new();
    if !record.pod.is_empty()
        && let Some(pod) =
            api.pod(&record.namespace, &record.pod).await.context("cannot read the pod")?
    {
        containers = pod.claim_uses()?;
    }
    let _turn = driver.turn(&record.uid).await?;
    let mut records: Vec<_> = driver.store.records()?.into_iter().flatten().collect();
    records.retain(|it| it.namespace == record.namespace);
    records.sort_by(|one, other| one.name.cmp(&other.name));
    anyhow::ensure!(records.contains(&record), "the claim has been unprepared meanwhile");

    let (allocator, pool_name) = (&driver.registrar.allocator, driver.node()?);
    let shared = SharedNodes::find(&allocator.sysfs_root);
    let share = |device: &ClaimedDevice| {
        let now = assignment(driver, &device_name(&device.id), &device.resource)
            .and_then(|it| allocator.refresh(it));
        let network = device.network.as_ref().map(|network| network.name.clone());
        anyhow::Ok(ClaimedShare::of(&now.with_context(|| device.id.clone())?, shared, network))
    };
    let answer = |request: &str, device_name, cdi_device_ids| dra::Device {
        request_names: vec![Allocated::main_request(request).into()],
        pool_name: pool_name.into(),
        device_name,
        cdi_device_ids,
    };
    let mut spec = ClaimSpec::new(&driver.settings.cdi_dir, &record.uid);
    let mut answers: Vec<_> =
        watched.into_iter().map(|it| (0, answer(&it.request, it.device, Vec::new()))).collect();
    for device in &record.devices {
        let others = companions(&containers, &records, &record, device)
            .map(share)
            .collect::<Result<Vec<_>>>()?;
        let name = device_name(&device.id);
        let cdi_name = spec.add(&name, &share(device)?, &Vec::from_iter(&others));
        answers.push((others.len(), answer(&device.request, name, vec![cdi_name])));
    }
    spec.save()?;
    // The runtime keeps a variable's last value, which must be the longest list.
    answers.sort_by_key(|(companions, _)| *companions);
    Ok(answers.into_iter().map(|(_, answer)| answer).collect())
}

/// The devices that every container has which has this one. If none is known to, those of its request.
fn companions<'a>(
    containers: &'a [Vec<ClaimUse>],
    records: &'a [ClaimRecord],
    claim: &'a ClaimRecord,
    device: &'a ClaimedDevice,
) -> impl Iterator<Item = &'a ClaimedDevice> {
    let has = |container: &[ClaimUse], claim: &ClaimRecord, device: &ClaimedDevice| {
        let request = Allocated::main_request(&device.request);
        container.iter().any(|it| {
            it.claim == claim.name && it.request.as_deref().is_none_or(|it| it == request)
        })
    };
    let users: Vec<_> =
        containers.iter().filter(|container| has(container, claim, device)).collect();
    let all = records.iter().flat_map(|record| record.devices.iter().map(move |it| (record, it)));
    let goes_along = move |&(record, other): &(&ClaimRecord, &ClaimedDevice)| match users.is_empty()
    {
        true => record.uid == claim.uid && other.request == device.request,
        false => users.iter().all(|container| has(container, record, other)),
    };
    all.filter(goes_along).map(|(_, device)| device)
}
