//! Each pool's side of the conversation with the kubelet.

pub(crate) mod authority;
mod registration;
mod service;
mod socket;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ferrule_kubelet::device_plugin::{Device, DeviceList, HEALTHY, NumaNode, Topology, UNHEALTHY};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::context::Context;
use crate::plan::Assignment;

/// A pool's listed devices, by id.
pub(crate) type Listing = BTreeMap<String, Assignment>;

/// One resource, as its gRPC calls and its metrics see it.
pub(crate) struct Resource {
    pub name: String,
    context: Arc<Context>,
    /// Receivers wake only when what the kubelet is told has changed.
    listing: watch::Sender<Listing>,
    /// How many `ListAndWatch` streams are open.
    streams: watch::Sender<usize>,
    pub allocations: AtomicU64,
    pub failed_allocations: AtomicU64,
    pub registrations: AtomicU64,
}

impl Resource {
    pub(crate) fn is_watched(&self) -> bool {
        *self.streams.borrow() > 0
    }

    /// Replaces the listing, and says whether the kubelet will hear of it.
    pub(crate) fn publish(&self, listing: Listing) -> bool {
        self.listing.send_if_modified(|current| {
            let differs = !current.values().map(advertise).eq(listing.values().map(advertise));
            *current = listing;
            differs
        })
    }

    /// Sends the list as it is. The kubelet writes its checkpoint for each one that it gets.
    pub(crate) fn repeat(&self) {
        self.listing.send_modify(|_| {});
    }
}

/// A resource, and the task that keeps it registered.
pub(crate) struct Endpoint {
    pub resource: Arc<Resource>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Endpoint {
    /// Starts with a complete listing, so that the kubelet's first list is the right one.
    pub(crate) fn start(context: &Arc<Context>, name: &str, listing: Listing) -> Self {
        let resource = Arc::new(Resource {
            name: name.into(),
            context: context.clone(),
            listing: watch::Sender::new(listing),
            streams: watch::Sender::new(0),
            allocations: AtomicU64::new(0),
            failed_allocations: AtomicU64::new(0),
            registrations: AtomicU64::new(0),
        });
        let (stop, stopped) = oneshot::channel();
        Self {
            task: tokio::spawn(registration::maintain(resource.clone(), stopped)),
            resource,
            stop,
        }
    }

    /// Delivers the last list, hangs up and removes the socket.
    pub(crate) async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

fn advertise(assignment: &Assignment) -> Device {
    let node = assignment.device.numa_node.filter(|_| !assignment.pool.exclude_topology);
    Device {
        id: assignment.device.id.clone(),
        health: if assignment.fault.is_none() { HEALTHY } else { UNHEALTHY }.into(),
        topology: node.map(|id| Topology { nodes: vec![NumaNode { id: id.into() }] }),
    }
}

fn device_list(listing: &Listing) -> DeviceList {
    DeviceList { devices: listing.values().map(advertise).collect() }
}

/// Fits an ASCII name into `limit` bytes. A long one ends in its FNV-1a hash, and so stays unique.
pub(crate) fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.into();
    }
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}{hash:08x}", &name[..limit.saturating_sub(8)])
}
