//! The device plugin API's calls.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ferrule_cni::log::Log;
use ferrule_kubelet::device_plugin::device_plugin_server::DevicePlugin;
use ferrule_kubelet::device_plugin::{
    self, AllocateRequest, AllocateResponse, CdiDevice, ContainerAllocation, ContainerPreference,
    DeviceIds, DeviceList, Empty, Options, PreferenceRequest, PreferenceResponse,
};
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::resource::{Resource, device_list};
use crate::allocation::{Allocation, Allocator, DeviceNode, prefer};
use crate::plan::Listing;

/// The kubelet asks once, and a reload may add a policy. With none, the preference is empty.
pub(super) const OPTIONS: Options =
    Options { pre_start_required: false, get_preferred_allocation_available: true };

pub(super) struct Service {
    pub resource: Arc<Resource>,
    pub allocator: Arc<Allocator>,
    pub log: Arc<Log>,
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
        let answer = |wish: &ContainerPreference| {
            let size = wish.size.try_into().unwrap_or(0);
            DeviceIds { ids: prefer(&listing, &wish.available, &wish.must_include, size) }
        };
        let containers = request.get_ref().containers.iter().map(answer).collect();
        Ok(Response::new(PreferenceResponse { containers }))
    }

    async fn allocate(
        &self,
        request: Request<AllocateRequest>,
    ) -> Result<Response<AllocateResponse>, Status> {
        let resource = &self.resource;
        let (name, listing) = (&resource.name, resource.listing.borrow());
        let mut containers = Vec::new();
        for DeviceIds { ids } in &request.get_ref().containers {
            let allocation = self.allocator.allocate(name, &listing, ids).map_err(|error| {
                let message = format!("{name}: cannot allocate {error:#}");
                self.log.error(&message);
                resource.failed_allocations.fetch_add(1, Relaxed);
                Status::failed_precondition(message)
            })?;
            resource.allocations.fetch_add(1, Relaxed);
            containers.push(allocation.into());
        }
        Ok(Response::new(AllocateResponse { containers }))
    }

    async fn pre_start_container(&self, _: Request<DeviceIds>) -> Result<Response<Empty>, Status> {
        Ok(Response::new(Empty {}))
    }
}

impl From<Allocation> for ContainerAllocation {
    fn from(allocation: Allocation) -> Self {
        let node = |DeviceNode { container_path, host_path }| device_plugin::DeviceNode {
            container_path,
            host_path,
            permissions: DeviceNode::PERMISSIONS.into(),
        };
        Self {
            envs: allocation.variables,
            mounts: Vec::new(),
            devices: allocation.nodes.into_iter().map(node).collect(),
            annotations: allocation.annotations,
            cdi_devices: allocation.cdi_names.into_iter().map(|name| CdiDevice { name }).collect(),
        }
    }
}
