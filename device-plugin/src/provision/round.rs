//! What one round goes by, and what it decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrule_pci::PciAddress;

use super::pf::Pf;
use super::report::{Report, Verdict};
use super::steps::Step;
use super::target::Group;
use crate::config::{Config, Labels, Policy, Pool, Selector};
use crate::plan::{Changes, Holders};

pub(super) struct Round<'a> {
    pub config: &'a Config,
    pub labels: &'a NodeLabels,
    pub pfs: &'a [Pf],
    pub holders: &'a Holders,
    /// Whether the kubelet may be given this device, as things stand before this round.
    pub is_listed: &'a dyn Fn(&str) -> bool,
    pub now: Instant,
}

#[derive(Debug, PartialEq)]
pub(super) enum NodeLabels {
    NotGiven,
    /// With the reason.
    Awaited(String),
    Known(Labels),
}

#[derive(Default)]
pub(crate) struct Decision {
    pub pools: Vec<Arc<Pool>>,
    pub changes: Changes,
    pub reports: Vec<Report>,
    /// How soon a job that has to wait may be tried.
    pub retry: Option<Duration>,
    pub(super) jobs: Vec<(PciAddress, Vec<Step>)>,
}

impl NodeLabels {
    pub(super) fn may_select(&self, policy: &Policy) -> bool {
        let Self::Known(labels) = self else { return true };
        policy.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

impl Decision {
    pub(super) fn report(&mut self, policy: &Policy, pf: Option<String>, verdict: Verdict) {
        self.reports.push(Report::new(policy.index, &policy.pool.resource, pf, verdict));
    }

    pub(super) fn withdraw(&mut self, pf: &Pf, step: Step) {
        match step {
            Step::Count(_) | Step::Switchdev(_) => drop(self.changes.pfs.insert(pf.nic.address)),
            Step::Vf(index, _) => {
                self.changes.vfs.extend(pf.vfs.get(index as usize).map(|vf| vf.id.clone()))
            }
            Step::Mtu(_) | Step::Up => {}
        }
    }

    pub(super) fn add_to_pool(&mut self, pf: &Pf, (policy, indexes): &Group) {
        let selector = Selector::of_vfs(pf.nic.address, indexes, policy.grants);
        match self.pools.iter_mut().find(|pool| pool.resource == policy.pool.resource) {
            _ if indexes.is_empty() => {}
            Some(pool) => Arc::make_mut(pool).selectors.push(selector),
            None => self.pools.push(Arc::new(policy.pool.with_selectors(vec![selector]))),
        }
    }
}
