//! A pool as the kubelet sees it.

use std::sync::atomic::AtomicU64;

use ferrule_kubelet::device_plugin::{Device, DeviceList, HEALTHY, NumaNode, Topology, UNHEALTHY};
use tokio::sync::watch;

use crate::plan::{Assignment, Holders, Listing};

/// One resource, as its gRPC calls and its metrics see it.
pub(crate) struct Resource {
    pub name: String,
    /// Receivers wake only when what the kubelet is told has changed.
    pub(super) listing: watch::Sender<Listing>,
    /// How many `ListAndWatch` streams are open.
    pub(super) streams: watch::Sender<usize>,
    pub allocations: AtomicU64,
    pub failed_allocations: AtomicU64,
    pub registrations: AtomicU64,
}

impl Resource {
    pub(super) fn new(name: &str, listing: Listing) -> Self {
        Self {
            name: name.into(),
            listing: watch::Sender::new(listing),
            streams: watch::Sender::new(0),
            allocations: AtomicU64::new(0),
            failed_allocations: AtomicU64::new(0),
            registrations: AtomicU64::new(0),
        }
    }

    pub(crate) fn is_watched(&self) -> bool {
        *self.streams.borrow() > 0
    }

    /// How many devices the kubelet could give to a pod now.
    pub(crate) fn count_free(&self, holders: &Holders) -> usize {
        let is_free = |id: &String| holders.of(id).is_empty() || holders.doubtful.contains(id);
        self.listing.borrow().iter().filter(|(id, it)| it.fault.is_none() && is_free(id)).count()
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

fn advertise(assignment: &Assignment) -> Device {
    Device {
        id: assignment.device.id.clone(),
        health: if assignment.fault.is_none() { HEALTHY } else { UNHEALTHY }.into(),
        topology: assignment
            .numa_node()
            .map(|id| Topology { nodes: vec![NumaNode { id: id.into() }] }),
    }
}

pub(super) fn device_list(listing: &Listing) -> DeviceList {
    DeviceList { devices: listing.values().map(advertise).collect() }
}
