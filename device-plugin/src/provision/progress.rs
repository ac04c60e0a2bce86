//! One PF's way to its target, from round to round.
//!
//! A VF is changed in three rounds at the least. The first withdraws it, so that Allocate refuses
//! it. A later one finds that no pod holds it, and starts the job. The last one offers it again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::pf::{Pf, Setup, Vf};
use super::report::{Report, State, Verdict, Wait};
use super::round::{Decision, Round};
use super::steps::{Failure, Outcome, Step, Target, describe};
use super::target::Group;
use crate::config::Policy;
use crate::plan::{Changes, Holders};

/// Between two jobs. No event tells that the host has let go of a VF, so the next job looks.
const PAUSE: Duration = Duration::from_secs(1);
pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Progress {
    running: Vec<Step>,
    /// The last job's, and when that ended.
    outcome: Outcome,
    ended: Option<Instant>,
    /// The counts, modes and MTUs that the card turned down, and the policies that named it then.
    refused: Vec<Failure>,
    policies: Vec<Policy>,
    /// By VF, the setup that it was last seen to have. A pod can hide or change that.
    settled: HashMap<String, Setup>,
}

impl Progress {
    pub(super) fn running(&self) -> &[Step] {
        &self.running
    }

    pub(super) fn finish(&mut self, mut outcome: Outcome, now: Instant) {
        let is_refusal = |it: &mut Failure| {
            matches!(it.step, Step::Count(1..) | Step::Switchdev(_) | Step::Mtu(_))
        };
        self.refused.extend(outcome.failures.extract_if(.., is_refusal));
        (self.running, self.outcome, self.ended) = (Vec::new(), outcome, Some(now));
    }

    /// The card is asked again only if that costs no VF, or if its own policies have changed.
    pub(super) fn refusals(&mut self, pf: &Pf, policies: &[&Policy], now: Instant) -> &[Failure] {
        let policies: Vec<_> =
            policies.iter().map(|&policy| Policy { index: 0, ..policy.clone() }).collect();
        if self.policies != policies {
            (self.outcome, self.refused, self.policies) =
                (Outcome::default(), Vec::new(), policies);
        }
        if pf.vfs.is_empty() && self.running.is_empty() && self.rested(now) >= PAUSE_AFTER_FAILURE {
            self.refused.clear();
        }
        &self.refused
    }

    /// Withdraws what the target's steps touch, and starts those that nothing holds up.
    pub(super) fn pursue(
        &mut self,
        pf: &Pf,
        target: &Target,
        groups: &[Group],
        round: &Round,
        decision: &mut Decision,
    ) {
        decision.changes.parents.extend((target.count > 0).then_some(pf.nic.address));
        let mut steps = target
            .steps(pf, |vf, setup| self.is_right(vf, setup, round.holders, &mut decision.changes));
        steps.iter().for_each(|&step| decision.withdraw(pf, step));
        self.outcome.failures.retain(|failure| steps.contains(&failure.step));
        if steps.is_empty() {
            self.outcome.waits.clear();
        }
        let remakes = target.remakes(pf);
        decision
            .reports
            .extend(groups.iter().map(|group| self.report(pf, group, &steps, remakes, round)));

        let is_free =
            |id: &String| holder(pf, id, round.holders).is_none() && !(round.is_listed)(id);
        if !remakes {
            steps.retain(|&step| touched(pf, &[step], false).iter().all(is_free));
        } else if !touched(pf, &steps, true).iter().all(is_free) {
            steps.retain(|step| matches!(step, Step::Mtu(_) | Step::Up));
        }
        if !self.running.is_empty() || steps.is_empty() {
            return;
        }
        let pause = if self.outcome.failures.is_empty() { PAUSE } else { PAUSE_AFTER_FAILURE };
        match pause.saturating_sub(self.rested(round.now)) {
            Duration::ZERO => {
                self.running.clone_from(&steps);
                decision.jobs.push((pf.nic.address, steps));
            }
            left => decision.retry = Some(decision.retry.map_or(left, |other| other.min(left))),
        }
    }

    fn rested(&self, now: Instant) -> Duration {
        self.ended.map_or(Duration::MAX, |ended| now - ended)
    }

    /// Whether the VF may be offered as it is.
    fn is_right(
        &mut self,
        vf: &Vf,
        setup: Setup,
        holders: &Holders,
        changes: &mut Changes,
    ) -> bool {
        let settled = self.settled.get(&vf.id).copied();
        // Unprepare puts the driver back, and only then can the VF be judged.
        let is_rebound = holders.claims.get(&vf.id).is_some_and(|it| it.is_rebound);
        if is_rebound && settled.is_none_or(|it| it == setup) {
            return true;
        }
        if settled == Some(setup) && !holders.of(&vf.id).is_empty() {
            changes.drifted.extend((!vf.has(setup)).then(|| vf.id.clone()));
            return true;
        }
        let hides_old_mtu =
            setup.mtu.is_some() && vf.mtu.is_none() && settled.is_some_and(|it| it != setup);
        let is_right = vf.has(setup) && !hides_old_mtu;
        if is_right {
            self.settled.insert(vf.id.clone(), setup);
        }
        is_right
    }

    fn report(
        &self,
        pf: &Pf,
        (policy, indexes): &Group,
        steps: &[Step],
        remakes: bool,
        round: &Round,
    ) -> Report {
        let is_own = |step: &Step| step.vf().is_none_or(|index| indexes.contains(&index));
        let own: Vec<_> = steps.iter().copied().filter(is_own).collect();
        let wait = |device: String| {
            let by_host = self.outcome.waits.iter().find(|wait| wait.device == device).cloned();
            holder(pf, &device, round.holders).map(|holder| Wait { device, holder }).or(by_host)
        };
        let waits_for: Vec<_> = touched(pf, &own, remakes).into_iter().filter_map(wait).collect();
        let verdict = match self.outcome.failures.iter().find(|failure| is_own(&failure.step)) {
            Some(failure) => failure.verdict(),
            None if own.is_empty() => Verdict::of(State::Applied, ""),
            None if waits_for.is_empty() => Verdict::of(State::Changing, ""),
            None => Verdict::of(State::Waiting, "")
                .with_fix("end those pods or that use, or take the change back"),
        };
        let report = Report::new(policy.index, &policy.pool.resource, Some(pf.name()), verdict);
        Report { changes: describe(&own), waits_for, ..report }
    }
}

/// The devices that no one may have during these steps. A PF with no VFs can be in a pod itself.
fn touched(pf: &Pf, steps: &[Step], remakes: bool) -> Vec<String> {
    if remakes {
        return pf.vfs.iter().map(|vf| vf.id.clone()).chain([pf.nic.address.to_string()]).collect();
    }
    steps.iter().filter_map(|step| Some(pf.vfs[step.vf()? as usize].id.clone())).collect()
}

/// The PF's netdev is on the host, so a kubelet that has no records yet does not hold up the first VFs.
fn holder(pf: &Pf, id: &str, holders: &Holders) -> Option<String> {
    let is_unheld_pf = id == pf.nic.address.to_string() && holders.of(id).is_empty();
    holders.describe(id).filter(|_| !is_unheld_pf)
}
