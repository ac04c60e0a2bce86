//! One round's decision: which policies count on which PF. It reads and writes nothing itself.

use std::collections::HashMap;
use std::time::Instant;

use ferrule_pci::PciAddress;

use super::pf::Pf;
use super::progress::Progress;
use super::report::{Report, State, Verdict};
use super::round::{Decision, NodeLabels, Round};
use super::steps::Outcome;
use super::target::merge;
use crate::config::Policy;

#[derive(Default)]
pub(super) struct Decider {
    pfs: HashMap<PciAddress, Progress>,
}

impl Decider {
    pub(super) fn is_busy(&self, pf: PciAddress) -> bool {
        self.pfs.get(&pf).is_some_and(|progress| !progress.running().is_empty())
    }

    pub(super) fn finish(&mut self, pf: PciAddress, outcome: Outcome, now: Instant) {
        self.pfs.entry(pf).or_default().finish(outcome, now);
    }

    pub(super) fn decide(&mut self, round: &Round) -> Decision {
        let Round { config, labels, pfs, .. } = *round;
        let mut decision = Decision::default();
        for bad in &config.bad_policies {
            let verdict = Verdict::failed(&bad.fault, "correct the policy");
            decision.reports.push(Report::new(bad.index, &bad.resource, None, verdict));
        }
        let policies: Vec<_> = config.policies.iter().filter(|it| labels.may_select(it)).collect();
        for policy in policies.iter().filter(|it| !pfs.iter().any(|pf| it.nics.selects(&pf.nic))) {
            let verdict =
                Verdict::of(State::Unmatched, "no PF of this node matches its nicSelector");
            let fix = "correct nicSelector, or keep the policy from this node with nodeSelector";
            decision.report(policy, None, verdict.with_fix(fix));
        }
        for pf in pfs {
            let own: Vec<_> =
                policies.iter().copied().filter(|it| it.nics.selects(&pf.nic)).collect();
            self.decide_for(pf, own, round, &mut decision);
        }
        decision.reports.sort_by_key(|report| report.policy);
        decision
    }

    fn decide_for(
        &mut self,
        pf: &Pf,
        mut policies: Vec<&Policy>,
        round: &Round,
        decision: &mut Decision,
    ) {
        let (address, name) = (pf.nic.address, Some(pf.name()));
        let progress = self.pfs.entry(address).or_default();
        progress.running().iter().for_each(|&step| decision.withdraw(pf, step));
        let needs_labels = |policy: &Policy| !policy.node_selector.is_empty();
        let bad = round.config.bad_policies.iter().filter(|bad| bad.may_mean(&pf.nic));
        let mut unusable: Vec<_> = bad.map(|bad| bad.priority).collect();
        match round.labels {
            // Until it is known which policies count, any change could be a wrong one.
            NodeLabels::Awaited(cause) if policies.iter().any(|it| needs_labels(it)) => {
                decision.changes.pfs.insert(address);
                let verdict = Verdict::of(
                    State::Waiting,
                    format!("the node's labels are not known: {cause}"),
                );
                let verdict = verdict.with_fix("read the installer's log");
                return policies
                    .iter()
                    .for_each(|it| decision.report(it, name.clone(), verdict.clone()));
            }
            NodeLabels::NotGiven => {
                for policy in policies.extract_if(.., |it| needs_labels(it)) {
                    let fix = "give sriovdp --node-labels, or remove nodeSelector";
                    decision.report(
                        policy,
                        name.clone(),
                        Verdict::failed("nodeSelector needs the node's labels", fix),
                    );
                    unusable.push(policy.priority);
                }
            }
            _ => {}
        }
        let refused = progress.refusals(pf, &policies, round.now);
        let merged = merge(policies, pf, refused, unusable.iter().copied().min());
        for (policy, verdict) in &merged.losers {
            decision.report(policy, name.clone(), verdict.clone());
        }
        if let Some(target) = merged.target(pf, !unusable.is_empty()) {
            merged.groups.iter().for_each(|group| decision.add_to_pool(pf, group));
            progress.pursue(pf, &target, &merged.groups, round, decision);
        }
    }
}
