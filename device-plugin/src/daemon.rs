//! The loop: wait for a sign of change, look, plan, publish.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use ferrule_cni::log::Log;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::allocation::{Allocator, InfoFiles, RecentAllocations, SharedNodes, Specs};
use crate::config::{Config, ConfigFile, Pool};
use crate::device::Device;
use crate::dra::Dra;
use crate::flags::Flags;
use crate::kubelet::{Endpoint, Placement, Registrar, read_holders};
use crate::log_once::LogOnce;
use crate::metrics::{Metrics, Sources};
use crate::monitoring;
use crate::node::{Events, Node};
use crate::plan::{Assignment, Holders, Plan, Verdict, WaitReason, plan};
use crate::provision::{Provisioner, Report};
use crate::status::{PoolStatus, Status};

/// Lets a burst of events, or a file that is being written, come to its end.
const SETTLE: Duration = Duration::from_millis(50);
/// Gives the kubelet time to take in a withdrawal before the device is offered elsewhere.
const WITHDRAWAL: Duration = Duration::from_millis(100);
/// No event tells that a pod has gone, so while a device waits for that the kubelet is asked.
const HOLDER_POLL: Duration = Duration::from_millis(500);
/// Polling takes at most one part in this many of a core, however many devices there are.
const POLL_SHARE: u32 = 20;

struct Daemon<'a> {
    flags: &'a Flags,
    log: &'a Log,
    file: ConfigFile,
    provisioner: Provisioner,
    /// The pools of the policies, and those of the file.
    served: Config,
    events: Events,
    node: Node,
    plan: Plan,
    /// With `--fixed-pools`, the devices that the first plan selected.
    fixed: Option<HashSet<String>>,
    info_files: InfoFiles,
    specs: Option<Specs>,
    registrar: Arc<Registrar>,
    endpoints: BTreeMap<String, Endpoint>,
    dra: Option<Dra>,
    status: watch::Sender<Status>,
    unwritten: LogOnce,
    /// When the kubelet was last made to write its checkpoint.
    prompted: Instant,
}

/// Serves until a signal says to stop. Only a failure to start is an error.
pub(crate) async fn run(flags: &Flags, log: &Arc<Log>) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt, mut quit) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::quit())?,
    );
    let mut daemon = Daemon::new(flags, log)?;
    if let Some(address) = flags.listen {
        let kubelet = daemon.registrar.placement.dir.clone();
        let open = || Sources::open(&flags.sysfs_root, kubelet, &flags.device_info_dir, log);
        let sources = flags.serves_all_metrics().then(open).transpose()?;
        monitoring::listen(address, Metrics { status: daemon.status.subscribe(), sources }).await?;
    }
    let outcome = tokio::select! {
        outcome = daemon.follow(&mut hangup) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = quit.recv() => Ok(()),
    };
    // `ferrule doctor` must not go on reporting policies that no one follows.
    let _ = daemon.provisioner.tell(&[], &flags.device_info_dir, log);
    join_all(daemon.endpoints.into_values().map(Endpoint::stop)).await;
    join_all(daemon.dra.map(Dra::stop)).await;
    outcome
}

impl<'a> Daemon<'a> {
    fn new(flags: &'a Flags, log: &'a Arc<Log>) -> Result<Self> {
        let placement = Placement::new(flags.kubelet_dirs(), flags.registration);
        // Before the config is read, so that no change to it is missed.
        let inputs = flags.node_labels.iter().chain([&flags.config_file]).cloned().collect();
        let events = Events::listen(inputs, &placement.dir, flags.rescan_seconds, log);
        let allocator = Arc::new(Allocator {
            sysfs_root: flags.sysfs_root.clone(),
            device_info_dir: flags.device_info_dir.clone(),
            use_cdi: flags.use_cdi,
            recent: RecentAllocations::default(),
            rescan: events.rescan.clone(),
            log: log.clone(),
        });
        let files_changed = events.files_changed.clone();
        let file = ConfigFile::load(&flags.config_file, &flags.resource_prefix, log)?;
        ensure!(
            !flags.fixed_pools || file.config.policies.is_empty(),
            "with --fixed-pools an operator makes the VFs; remove that flag, or the policies"
        );
        Ok(Self {
            flags,
            log,
            file,
            provisioner: Provisioner::new(&flags.sysfs_root, flags.node_labels.as_deref()),
            served: Config::default(),
            events,
            node: Node::new(&flags.sysfs_root, &flags.device_info_dir),
            plan: Plan::default(),
            fixed: None,
            info_files: InfoFiles::open(&flags.device_info_dir)?,
            specs: flags.use_cdi.then(|| Specs::new(&flags.cdi_dir)),
            registrar: Arc::new(Registrar {
                placement,
                allocator,
                files_changed,
                log: log.clone(),
            }),
            endpoints: BTreeMap::new(),
            dra: None,
            status: watch::Sender::new(Status::default()),
            unwritten: LogOnce::default(),
            prompted: Instant::now(),
        })
    }

    async fn follow(&mut self, hangup: &mut Signal) -> Result<()> {
        let mut files_changed = self.events.files_changed.subscribe();
        let mut failure = LogOnce::default();
        let mut due = self.reconcile().await?;
        loop {
            let only_files = tokio::select! {
                () = sleep_until(due) => false,
                () = self.events.rescan.notified() => false,
                _ = hangup.recv() => false,
                _ = files_changed.changed() => true,
            };
            if Instant::now() < due {
                sleep(SETTLE).await;
            }
            files_changed.mark_unchanged();
            self.events.renew_watches();
            let reloaded = self.reload() | self.provisioner.reload_labels();
            // One scan answers every event so far.
            let asked = self.events.rescan.notified().now_or_never().is_some();
            // The file that changed may be the checkpoint.
            let Plan { waiting, kept, changing, .. } = &self.plan;
            let awaits_pods = !waiting.is_empty() || !kept.is_empty() || !changing.is_empty();
            if reloaded || asked || awaits_pods || !only_files {
                let next = self.reconcile().await;
                due = failure.check(self.log, next).unwrap_or_else(|| Instant::now() + HOLDER_POLL);
            }
        }
    }

    /// Says whether there is a new config.
    fn reload(&mut self) -> bool {
        if self.flags.fixed_pools {
            return false;
        }
        let Some(outcome) = self.file.reload(self.log) else { return false };
        let log = self.log;
        match &outcome {
            Ok(()) => log.info(format_args!("reloaded {}", self.flags.config_file.display())),
            Err(error) => log.error(format_args!("keeping the last good config: {error:#}")),
        }
        self.status.send_modify(|status| status.count_reload(outcome.is_ok()));
        outcome.is_ok()
    }

    /// Brings the files and the kubelet up to date, and says when to do so again unasked.
    async fn reconcile(&mut self) -> Result<Instant> {
        let started = Instant::now();
        let config = &self.file.config;
        self.provisioner.survey(config).await?;
        let mut devices = self.node.devices(config, self.log).await?;
        devices.retain(|device| self.fixed.as_ref().is_none_or(|ids| ids.contains(&device.id)));
        let poll_period = HOLDER_POLL.max(started.elapsed() * POLL_SHARE);
        let thorough = self.plan.unsettled().next().is_some();
        let mut holders = read_holders(&self.registrar.placement.dir, thorough).await;

        // Nothing awaits from here until the listings are replaced, so no allocation comes between.
        self.registrar.allocator.recent.add_to(&mut holders);
        let decision = self.provisioner.decide(config, &holders, &self.plan);
        self.served = config.served(decision.pools.clone());
        let previous_pools = |device: &_| self.info_files.previous_pools(&self.served, device);
        let next =
            plan(&self.served, &devices, &holders, &decision.changes, &self.plan, &previous_pools);
        let last = std::mem::replace(&mut self.plan, next);
        if self.flags.fixed_pools && self.fixed.is_none() {
            self.fixed = Some(
                self.plan.assignments.keys().chain(self.plan.waiting.keys()).cloned().collect(),
            );
        }
        let offered = self.offer_to_claims(&devices, &holders);
        self.write_files(&holders, &decision.reports, offered);
        let retired = self.publish(&self.held_resources(&devices, &holders));
        self.provisioner.start(&decision, &self.events.rescan);
        let rescan = Duration::from_secs(self.flags.rescan_seconds.into());
        self.prompt_checkpoint(&holders, poll_period, rescan);
        self.log_changes(&last);
        join_all(retired.into_iter().map(Endpoint::stop)).await;

        let was_listed = |id| last.assignments.get(id).is_some_and(|assignment| assignment.listed);
        let poll = |id| {
            if was_listed(id) && !self.plan.kept.contains(id) { WITHDRAWAL } else { poll_period }
        };
        let waits =
            self.plan.unsettled().map(poll).chain(self.plan.damping_ends).chain(decision.retry);
        let wait = waits.fold(rescan, Duration::min);
        let pools = self.pool_statuses();
        self.status.send_modify(|status| {
            status.count_scan(pools, self.file.config.errors.len(), rescan);
            status.policies = decision.reports;
            status.dra = self.dra.as_ref().map(|dra| dra.driver.clone());
            status.devices = if self.flags.serves_all_metrics() { devices } else { Vec::new() };
        });
        Ok(Instant::now() + wait)
    }

    /// Has the kubelet write a checkpoint, if only a pod that it no longer lists blocks a device.
    /// With no list to go by, does so slowly: another client's call may have made it drop the pod.
    fn prompt_checkpoint(&mut self, holders: &Holders, period: Duration, slow_period: Duration) {
        let is_recorded = |(_, reason): &(_, _)| matches!(reason, WaitReason::RecordedThrough(_));
        let since = self.prompted.elapsed();
        let is_doubted = self.plan.unsettled().any(|id| holders.doubtful.contains(id));
        let is_only_recorded = self.plan.waiting.values().any(is_recorded);
        let is_due = (is_doubted && since >= period) || (is_only_recorded && since >= slow_period);
        let mut resources = self.endpoints.values().map(|endpoint| &endpoint.resource);
        if is_due && let Some(resource) = resources.find(|resource| resource.is_watched()) {
            resource.repeat();
            self.prompted = Instant::now();
        }
    }

    fn write_files(&mut self, holders: &Holders, policies: &[Report], offered: Result<()>) {
        let told = self.provisioner.tell(policies, &self.flags.device_info_dir, self.log);
        let info = self.info_files.sync(&self.served, &self.plan, holders);
        let specs = self.specs.as_mut().map_or(Ok(()), |specs| {
            specs.sync(&self.plan, holders, SharedNodes::find(&self.flags.sysfs_root))
        });
        self.unwritten
            .check(self.log, offered.and(info).and(specs).and(told).and(self.node.save()));
    }

    /// A node with no device in a DRA pool has no driver, and so no connection to the API server.
    fn offer_to_claims(&mut self, devices: &[Arc<Device>], holders: &Holders) -> Result<()> {
        if !Dra::is_needed(&self.plan, holders) {
            self.dra = None;
            return Ok(());
        }
        let dra =
            self.dra.get_or_insert_with(|| Dra::start(self.flags.dra(), self.registrar.clone()));
        dra.follow(&self.served, devices, &self.plan, holders)
    }

    /// Our resources, of this process or an earlier one, through which a pod may hold a device.
    fn held_resources(&self, devices: &[Arc<Device>], holders: &Holders) -> BTreeSet<String> {
        let inherited =
            devices.iter().filter(|it| holders.by_kubelet.contains(&it.id)).flat_map(|device| {
                holders.of(&device.id).iter().filter(|it| self.info_files.was_offered(device, it))
            });
        let assigned =
            self.plan.assignments.values().filter(|it| !it.pool.is_dra).map(|it| &it.pool.resource);
        assigned.chain(inherited).cloned().collect()
    }

    /// Gives each pool its listing, and returns the endpoints of those that the config has lost.
    /// Those that are `held` stay, or the kubelet could not restart their pods' containers.
    fn publish(&mut self, held: &BTreeSet<String>) -> Vec<Endpoint> {
        let mut listings = self.plan.listings();
        for name in held {
            listings.entry(name).or_default();
        }
        let is_wanted: BTreeSet<_> = listings.keys().map(|&name| name.to_owned()).collect();
        let announce =
            |name: &str, count| self.log.info(format_args!("{name}: devices listed: {count}"));
        for (name, endpoint) in &self.endpoints {
            let listing = listings.remove(name.as_str()).unwrap_or_default();
            let count = listing.len();
            if endpoint.resource.publish(listing) {
                announce(name, count);
            }
        }
        for (name, listing) in listings {
            announce(name, listing.len());
            self.endpoints.insert(name.into(), Endpoint::start(&self.registrar, name, listing));
        }
        let is_over = |name: &str| {
            self.served.pool(name).is_none_or(|it| it.is_dra) && !is_wanted.contains(name)
        };
        let retired = self.endpoints.extract_if(.., |name, _| is_over(name));
        retired.map(|(_, endpoint)| endpoint).collect()
    }

    fn log_changes(&self, last: &Plan) {
        let log = self.log;
        let only_waiting =
            self.plan.waiting.keys().filter(|id| !self.plan.assignments.contains_key(*id));
        for id in self.plan.assignments.keys().chain(only_waiting) {
            match (last.verdict(id), self.plan.verdict(id)) {
                (before, now) if before == now => {}
                (_, None) => log.debug(format_args!("{id} is in no pool")),
                (Some(Verdict::Unhealthy(..)), Some(now @ Verdict::Healthy(_))) => {
                    log.info(format_args!("{id} {now} and healthy again"));
                }
                (
                    _,
                    Some(
                        now @ (Verdict::Healthy(_)
                        | Verdict::Waiting(_, WaitReason::Withdrawing | WaitReason::Changing)),
                    ),
                ) => {
                    log.debug(format_args!("{id} {now}"));
                }
                (_, Some(now)) => log.warning(format_args!("{id} {now}")),
            }
        }
        let known = &self.status.borrow().pools;
        for pool in &self.file.config.pools {
            let is_selecting = |(other, _): &(Arc<Pool>, _)| other.resource == pool.resource;
            if !known.contains_key(&pool.resource)
                && !self.plan.listed().any(|it| it.pool.resource == pool.resource)
                && !self.endpoints.contains_key(&pool.resource)
                && !self.plan.waiting.values().any(is_selecting)
            {
                log.warning(format_args!(
                    "{}: no device matches yet; `sriovdp --dry-run` says why",
                    pool.resource
                ));
            }
        }
    }

    fn pool_statuses(&self) -> BTreeMap<String, PoolStatus> {
        let with_endpoint = |(name, counts): (String, _)| {
            let served = self.endpoints.get(&name).map(|endpoint| endpoint.resource.clone());
            let is_claimable =
                |it: &&Assignment| it.pool.is_dra && it.fault.is_none() && it.pool.resource == name;
            let claimable =
                self.plan.listed().filter(is_claimable).map(|it| it.device.id.clone()).collect();
            (name, PoolStatus { counts, served, claimable })
        };
        self.plan.counts(&self.served).into_iter().map(with_endpoint).collect()
    }
}
