//! The side of policies that touches the node. With no policy it reads and writes nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use anyhow::Result;
use ferrule_cni::log::Log;
use ferrule_pci::{PciAddress, Sysfs};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::card::{RealCard, survey};
use super::decide::Decider;
use super::pf::Pf;
use super::report::{self, Report, State};
use super::round::{Decision, NodeLabels, Round};
use super::steps::{Card, Outcome, Step, run};
use crate::config::Config;
use crate::plan::{Holders, Plan};

type Ended = (PciAddress, Outcome);

pub(crate) struct Provisioner {
    sysfs: Sysfs,
    labels_file: Option<PathBuf>,
    labels: NodeLabels,
    pfs: Vec<Pf>,
    decider: Decider,
    outcomes: (Sender<Ended>, Receiver<Ended>),
    has_loaded_vhost_net: bool,
    /// As last logged and saved. None before the first time, when an earlier process's file may be there.
    reports: Option<Vec<Report>>,
}

impl Provisioner {
    pub(crate) fn new(sysfs_root: &Path, labels_file: Option<&Path>) -> Self {
        Self {
            sysfs: Sysfs::new(sysfs_root),
            labels: read_labels(labels_file),
            labels_file: labels_file.map(Into::into),
            pfs: Vec::new(),
            decider: Decider::default(),
            outcomes: mpsc::channel(),
            has_loaded_vhost_net: false,
            reports: None,
        }
    }

    /// Says whether they have changed. Known labels stay in force while the file cannot be read.
    pub(crate) fn reload_labels(&mut self) -> bool {
        match (read_labels(self.labels_file.as_deref()), &self.labels) {
            (NodeLabels::Awaited(_), NodeLabels::Known(_)) => false,
            (labels, _) => std::mem::replace(&mut self.labels, labels) != self.labels,
        }
    }

    /// Call it before the devices are scanned: a PF counts as busy for any scan that its job overlaps.
    pub(crate) async fn survey(&mut self, config: &Config) -> Result<()> {
        for (pf, outcome) in self.outcomes.1.try_iter() {
            self.decider.finish(pf, outcome, Instant::now());
        }
        self.pfs.retain(|pf| self.decider.is_busy(pf.nic.address));
        if !config.policies.is_empty() {
            let (sysfs, policies, busy) =
                (self.sysfs.clone(), config.policies.clone(), self.pfs.clone());
            self.pfs = spawn_blocking(move || survey(&sysfs, &policies, busy)).await??;
        }
        Ok(())
    }

    /// `last` is the plan that Allocate goes by.
    pub(crate) fn decide(&mut self, config: &Config, holders: &Holders, last: &Plan) -> Decision {
        let is_listed = &|id: &str| last.assignments.get(id).is_some_and(|it| it.listed);
        let (labels, pfs, now) = (&self.labels, &self.pfs, Instant::now());
        self.decider.decide(&Round { config, labels, pfs, holders, is_listed, now })
    }

    /// Starts the jobs. Each asks for a `rescan` when it ends.
    pub(crate) fn start(&mut self, decision: &Decision, rescan: &Arc<Notify>) {
        for (pf, steps) in decision.jobs.iter().cloned() {
            let (card, outcomes, rescan) =
                (RealCard::new(self.sysfs.clone(), pf), self.outcomes.0.clone(), rescan.clone());
            spawn_blocking(move || {
                let _ = outcomes.send((pf, run(&steps, &card)));
                rescan.notify_one();
            });
        }
        let mut selectors = decision.pools.iter().flat_map(|pool| &pool.selectors);
        if !self.has_loaded_vhost_net && selectors.any(|it| it.grants().vhost_net) {
            self.has_loaded_vhost_net = true;
            spawn_blocking(|| ferrule_link::request_module("vhost_net"));
        }
    }

    /// For a dry run: learns, with no write, what the jobs would have to wait for.
    pub(crate) fn rehearse(&mut self, decision: &Decision) {
        struct Untouched(RealCard);
        impl Card for Untouched {
            fn host_uses(&self, vf: Option<u32>) -> Result<Vec<report::Wait>> {
                self.0.host_uses(vf)
            }

            fn apply(&self, _: Step) -> Result<()> {
                Ok(())
            }
        }
        for (pf, steps) in &decision.jobs {
            let card = Untouched(RealCard::new(self.sysfs.clone(), *pf));
            self.decider.finish(*pf, run(steps, &card), Instant::now());
        }
    }

    /// Logs what is new, and notes it in `dir` for `ferrule doctor`.
    pub(crate) fn tell(&mut self, reports: &[Report], dir: &Path, log: &Log) -> Result<()> {
        if self.reports.as_deref() == Some(reports) {
            return Ok(());
        }
        let known = self.reports.replace(reports.into()).unwrap_or_default();
        for report in reports.iter().filter(|report| !known.contains(report)) {
            let fix = &report.verdict.fix;
            match report.verdict.state {
                State::Failed => log.error(format_args!("{report}; {fix}")),
                State::Waiting | State::Unmatched => log.warning(report),
                State::Applied | State::Changing | State::Overridden => log.info(report),
            }
        }
        report::save(reports, dir)
    }
}

fn read_labels(file: Option<&Path>) -> NodeLabels {
    let Some(file) = file else { return NodeLabels::NotGiven };
    let read = || {
        anyhow::Ok(ferrule_json::from_slice(&ferrule_files::read(file, ferrule_json::MAX_BYTES)?)?)
    };
    read().map_or_else(
        |error| NodeLabels::Awaited(format!("{}: {error}", file.display())),
        NodeLabels::Known,
    )
}
