//! What a container gets with its devices, whichever API of the kubelet asks.

mod cdi;
mod claim_spec;
mod device_info;
mod env;
mod preference;
mod recent;
mod share;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub(crate) use cdi::Specs;
pub(crate) use claim_spec::{ClaimSpec, ClaimedShare};
pub(crate) use device_info::InfoFiles;
use ferrule_cni::log::Log;
pub(crate) use preference::prefer;
pub(crate) use recent::RecentAllocations;
use share::Share;
pub(crate) use share::{DeviceNode, SharedNodes};
use tokio::sync::Notify;

use crate::device::Device;
use crate::node::current_wiring;
use crate::plan::{Assignment, Fault, Listing};

/// What one container gets. Its device nodes come either as such or by CDI name.
#[derive(Default)]
pub(crate) struct Allocation {
    pub variables: BTreeMap<String, String>,
    pub nodes: Vec<DeviceNode>,
    pub cdi_names: Vec<String>,
    pub annotations: BTreeMap<String, String>,
}

pub(crate) struct Allocator {
    pub sysfs_root: PathBuf,
    pub device_info_dir: PathBuf,
    pub use_cdi: bool,
    pub recent: RecentAllocations,
    /// Told when a device turns out not to be as the last scan found it.
    pub rescan: Arc<Notify>,
    pub log: Arc<Log>,
}

impl Allocator {
    /// Never awaits, so a device is either refused here or noted before any plan can move it.
    pub(crate) fn allocate(
        &self,
        resource: &str,
        listing: &Listing,
        ids: &[String],
    ) -> Result<Allocation> {
        let shared = SharedNodes::find(&self.sysfs_root);
        let (mut shares, mut pool) = (Vec::new(), None);
        for id in ids {
            let assignment = self.prepare(listing, id).with_context(|| id.clone())?;
            if assignment.grants.vhost_net && !shared.vhost_net {
                self.log.warning(format_args!(
                    "{resource}: needVhostNet is set, but /dev/vhost-net or /dev/net/tun is missing"
                ));
            }
            shares.push((id.as_str(), Share::of(&assignment, shared)));
            pool = Some(assignment.pool);
        }

        let variables = env::variables(resource, &shares);
        let mut allocation = Allocation { variables, ..Allocation::default() };
        match pool {
            Some(pool) if self.use_cdi => {
                allocation.cdi_names = cdi::names(&pool, &shares);
                allocation.annotations = cdi::annotations(&pool, &allocation.cdi_names);
            }
            _ => allocation.nodes = distinct_nodes(shares),
        }
        ids.iter().for_each(|id| self.recent.note(id, resource));
        self.log.info(format_args!("{resource}: allocated {}", ids.join(", ")));
        Ok(allocation)
    }

    /// For a device whose driver a claim may just have changed.
    pub(crate) fn refresh(&self, mut assignment: Assignment) -> Result<Assignment> {
        let wiring = current_wiring(&assignment.device)?;
        assignment.device = Arc::new(Device { wiring, ..Device::clone(&assignment.device) });
        device_info::ensure(&self.device_info_dir, &assignment)?;
        Ok(assignment)
    }

    /// The device as it is at this moment, with its device-info file in place.
    fn prepare(&self, listing: &Listing, id: &str) -> Result<Assignment> {
        let mut assignment = listing.get(id).cloned().context("it is not in this pool")?;
        match &assignment.fault {
            // A refusal fails the pod for good, which a carrier that has just dropped does not justify.
            None | Some(Fault::NoCarrier) => {}
            Some(fault) => bail!("{fault}"),
        }
        let scanned = &assignment.device;
        let wiring = current_wiring(scanned)?;
        if wiring != scanned.wiring {
            self.rescan.notify_one();
            ensure!(wiring.driver == scanned.wiring.driver, "it has just been removed or rebound");
            assignment.device = Arc::new(Device { wiring, ..Device::clone(scanned) });
        }
        device_info::ensure(&self.device_info_dir, &assignment)?;
        Ok(assignment)
    }
}

/// Devices have some nodes in common, such as `/dev/vfio/vfio`.
fn distinct_nodes(shares: Vec<(&str, Share)>) -> Vec<DeviceNode> {
    let mut nodes = Vec::new();
    for node in shares.into_iter().flat_map(|(_, share)| share.nodes) {
        if !nodes.contains(&node) {
            nodes.push(node);
        }
    }
    nodes
}
