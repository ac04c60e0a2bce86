//! Dynamic Resource Allocation (DRA): the scheduler gives devices to claims, and the kubelet has
//! each claim prepared before its pod starts.
//!
//! An allocation is invisible on the node until then. So each device is noted as an *offer* before
//! it is published, and no other allocator gets it until that note has gone.
//!
//! | Module | Job |
//! |---|---|
//! | `service` | Keeps the driver registered, and answers the kubelet |
//! | `prepare`, `unprepare` | Do those two calls for one claim |
//! | `containers` | Says which of a pod's devices each container gets |
//! | `binding` | Changes a device's driver |
//! | `parameters` | Reads a claim's `VfConfig` |
//! | `publisher` | Keeps the ResourceSlices current, and ends the offers that no claim has taken |
//! | `slices` | Lays devices out in slices, with their attributes |
//! | `driver` | Holds what those share |

mod binding;
mod containers;
mod driver;
mod parameters;
mod prepare;
mod publisher;
mod service;
mod slices;
mod unprepare;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use ferrule_kubelet::Offer;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::driver::View;
pub(crate) use self::driver::{Driver, Settings};
pub use self::parameters::validate_claim_parameters;
use self::slices::Layout;
use crate::config::Config;
use crate::device::Device;
use crate::kubelet::Registrar;
use crate::plan::{Assignment, Holders, Plan};

/// The driver's tasks, which end when this is dropped.
pub(crate) struct Dra {
    pub driver: Arc<Driver>,
    /// None while the offers cannot be written.
    layout: watch::Sender<Option<Layout>>,
    tasks: JoinSet<()>,
}

impl Dra {
    /// After the last DRA pool has gone, its slices and claims still need the driver.
    pub(crate) fn is_needed(plan: &Plan, holders: &Holders) -> bool {
        plan.listed().any(|it| it.pool.is_dra)
            || !holders.offers.is_empty()
            || holders.has_claim_records
            || holders.unread_claims.is_some()
    }

    pub(crate) fn start(settings: Settings, registrar: Arc<Registrar>) -> Self {
        let (driver, layout) =
            (Arc::new(Driver::new(settings, registrar)), watch::Sender::new(None));
        let mut tasks = JoinSet::new();
        tasks.spawn(service::maintain(driver.clone()));
        tasks.spawn(publisher::run(driver.clone(), layout.subscribe()));
        Self { driver, layout, tasks }
    }

    /// Takes in a new plan. Never awaits, so no claim is prepared by an older one.
    pub(crate) fn follow(
        &self,
        config: &Config,
        devices: &[Arc<Device>],
        plan: &Plan,
        holders: &Holders,
    ) -> Result<()> {
        self.driver.view.send_replace(View {
            pools: config.pools.clone(),
            devices: devices
                .iter()
                .map(|device| (slices::device_name(&device.id), device.clone()))
                .collect(),
            changing: plan.changing.clone(),
            by_kubelet: holders.by_kubelet.clone(),
        });
        let listed: Vec<_> = plan.listed().filter(|assignment| assignment.pool.is_dra).collect();
        let is_published =
            |it: &Assignment| it.fault.is_none() || holders.claims.contains_key(&it.device.id);
        let noted = self.driver.edit_offers(|offers: &mut BTreeMap<String, Offer>| {
            offers.values_mut().for_each(|offer| offer.published = false);
            offers.extend(listed.iter().map(|it| {
                (
                    it.device.id.clone(),
                    Offer { resource: it.pool.resource.clone(), published: is_published(it) },
                )
            }));
        });
        let next = noted.is_ok().then(|| Layout::of(&listed, is_published));
        self.layout.send_if_modified(|layout| std::mem::replace(layout, next) != *layout);
        noted
    }

    /// Removes the socket. The slices stay, so that a restart does not disturb the scheduler.
    pub(crate) async fn stop(mut self) {
        self.tasks.shutdown().await;
    }
}
