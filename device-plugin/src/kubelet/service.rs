//! The device plugin API's calls.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context as _, Result, bail, ensure};
use ferrule_kubelet::device_plugin::device_plugin_server::DevicePlugin;
use ferrule_kubelet::device_plugin::{
    AllocateRequest, AllocateResponse, ContainerAllocation, ContainerPreference, DeviceIds,
    DeviceList, Empty, Options, PreferenceRequest, PreferenceResponse,
};
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::{Listing, Resource, device_list};
use crate::allocation::preference::{self, Candidate};
use crate::allocation::{self, Share};
use crate::allocation::{cdi, device_info};
use crate::device::Device;
use crate::plan::{Assignment, Fault};

/// The kubelet asks once, and a reload may add a policy. With none, the preference is empty.
pub(super) const OPTIONS: Options =
    Options { pre_start_required: false, get_preferred_allocation_available: true };

pub(super) struct Service {
    pub resource: Arc<Resource>,
    /// Its sender is dropped when this socket is given up.
    pub closed: watch::Receiver<()>,
}

/// An open `ListAndWatch` stream.
struct Watcher {
    resource: Arc<Resource>,
    listing: watch::Receiver<Listing>,
    closed: watch::Receiver<()>,
}

impl Watcher {
    async fn next(mut self) -> Option<(Result<DeviceList, Status>, Self)> {
        tokio::select! {
            biased;
            changed = self.listing.changed() => changed.ok()?,
            _ = self.closed.changed() => return None,
        }
        let list = device_list(&self.listing.borrow_and_update());
        Some((Ok(list), self))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.resource.streams.send_modify(|count| *count -= 1);
    }
}

#[tonic::async_trait]
impl DevicePlugin for Service {
    type ListAndWatchStream = BoxStream<'static, Result<DeviceList, Status>>;

    async fn get_device_plugin_options(
        &self,
        _: Request<Empty>,
    ) -> Result<Response<Options>, Status> {
        Ok(Response::new(OPTIONS))
    }

    async fn list_and_watch(
        &self,
        _: Request<Empty>,
    ) -> Result<Response<Self::ListAndWatchStream>, Status> {
        let resource = self.resource.clone();
        resource.registrations.fetch_add(1, Relaxed);
        resource.streams.send_modify(|count| *count += 1);
        let mut listing = resource.listing.subscribe();
        listing.mark_changed();
        let watcher = Watcher { resource, listing, closed: self.closed.clone() };
        Ok(Response::new(stream::unfold(watcher, Watcher::next).boxed()))
    }

    async fn get_preferred_allocation(
        &self,
        request: Request<PreferenceRequest>,
    ) -> Result<Response<PreferenceResponse>, Status> {
        let listing = self.resource.listing.borrow();
        let containers =
            request.get_ref().containers.iter().map(|wish| prefer(&listing, wish)).collect();
        Ok(Response::new(PreferenceResponse { containers }))
    }

    async fn allocate(
        &self,
        request: Request<AllocateRequest>,
    ) -> Result<Response<AllocateResponse>, Status> {
        let resource = &self.resource;
        let containers =
            request.get_ref().containers.iter().map(|container| resource.allocate(&container.ids));
        match containers.collect() {
            Ok(containers) => Ok(Response::new(AllocateResponse { containers })),
            Err(error) => {
                let message = format!("{}: cannot allocate {error:#}", resource.name);
                resource.context.log.error(&message);
                resource.failed_allocations.fetch_add(1, Relaxed);
                Err(Status::failed_precondition(message))
            }
        }
    }

    async fn pre_start_container(&self, _: Request<DeviceIds>) -> Result<Response<Empty>, Status> {
        Ok(Response::new(Empty {}))
    }
}

fn prefer(listing: &Listing, wish: &ContainerPreference) -> DeviceIds {
    let Some(policy) = listing.values().next().and_then(|assignment| assignment.pool.policy) else {
        return DeviceIds::default();
    };
    let required: BTreeSet<_> = wish.must_include.iter().collect();
    let ids: BTreeSet<_> = wish.available.iter().chain(&wish.must_include).collect();
    let candidate = |id: &String| {
        let Assignment { pool, device, fault, .. } = listing.get(id)?;
        let required = required.contains(id);
        (required || fault.is_none()).then(|| Candidate {
            id: &device.id,
            pf: device.pf_address(),
            numa_node: device.numa_node.filter(|_| !pool.exclude_topology),
            required,
        })
    };
    let candidates: Vec<_> = ids.into_iter().filter_map(candidate).collect();
    let chosen = preference::choose(policy, &candidates, wish.size.try_into().unwrap_or(0));
    DeviceIds { ids: chosen.into_iter().map(str::to_owned).collect() }
}

impl Resource {
    /// Never awaits, so a device is either refused here or noted before any plan can move it.
    fn allocate(&self, ids: &[String]) -> Result<ContainerAllocation> {
        let context = &self.context;
        let shared = context.shared_nodes();
        let (mut shares, mut pool) = (Vec::new(), None);
        for id in ids {
            let assignment = self.prepare(id).with_context(|| id.clone())?;
            if assignment.grants.vhost_net && !shared.vhost_net {
                context.log.warning(format_args!(
                    "{}: needVhostNet is set, but /dev/vhost-net or /dev/net/tun is missing",
                    self.name
                ));
            }
            shares.push((id.as_str(), Share::of(&assignment, shared)));
            pool = Some(assignment.pool);
        }
        let mut allocation = allocation::for_container(&self.name, &shares);
        if let Some(pool) = pool.filter(|_| context.flags.use_cdi) {
            cdi::convert(&mut allocation, &pool, &shares);
        }
        ids.iter().for_each(|id| context.recent.note(id, &self.name));
        self.allocations.fetch_add(1, Relaxed);
        context.log.info(format_args!("{}: allocated {}", self.name, ids.join(", ")));
        Ok(allocation)
    }

    /// The device as it is at this moment, with its device-info file in place.
    fn prepare(&self, id: &str) -> Result<Assignment> {
        let mut assignment =
            self.listing.borrow().get(id).cloned().context("it is not in this pool")?;
        // A refusal fails the pod for good, which a carrier that has just dropped does not justify.
        if let Some(fault) = assignment.fault.as_ref().filter(|&fault| *fault != Fault::NoCarrier) {
            bail!("{fault}");
        }
        let wiring = assignment.device.rewire()?;
        if wiring != assignment.device.wiring {
            self.context.rescan.notify_one();
            ensure!(
                wiring.driver == assignment.device.wiring.driver,
                "it has just been removed or rebound"
            );
            assignment.device = Arc::new(Device { wiring, ..Device::clone(&assignment.device) });
        }
        device_info::ensure(&self.context.flags.device_info_dir, &assignment)?;
        Ok(assignment)
    }
}
