//! What a check is handed, and the evidence that it has gathered so far.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use ferrule_link::LinkChange;

use super::crossing::Crossing;
use super::verdict::{Step, Stop};
use crate::options::Options;
use crate::plugin::Programs;
use crate::report::{Call, CheckResult, Finding, Outcome, Stage, Throughput};
use crate::rig::{Card, Rig};
use crate::wait::poll;
use crate::wire::Packet;

/// What all the trials of a run share.
#[derive(Clone, Copy)]
pub(crate) struct Bench<'a> {
    pub rig: &'a Rig,
    pub programs: &'a Programs,
    pub options: &'a Options,
    pub disruptive: bool,
    /// The ids of the checks that do what a driver should refuse, and may complain of.
    pub provoking: &'a [&'a str],
    pub interrupted: &'a AtomicBool,
    /// What the rig carries, once that has been tried.
    pub cable: &'a OnceLock<Vec<Crossing>>,
}

/// What a check is handed. Its threads may share it.
pub(crate) struct Trial<'a> {
    pub rig: &'a Rig,
    pub card: &'a Card,
    pub options: &'a Options,
    pub bench: Bench<'a>,
    /// The results of the checks before this one.
    pub earlier: &'a [CheckResult],
    is_setting: bool,
    /// Numbers pods and series of frames.
    serial: AtomicU32,
    record: Mutex<Record>,
}

#[derive(Default)]
pub(super) struct Record {
    pub evidence: Vec<Finding>,
    pub calls: Vec<Call>,
    pub attach_ms: Vec<f64>,
    pub throughput: Vec<Throughput>,
    /// The VFs that have been primed since the last reset.
    primed: BTreeSet<u32>,
    /// By port.
    pub captures: BTreeMap<String, Vec<Packet>>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(bench: Bench<'a>, is_setting: bool, earlier: &'a [CheckResult]) -> Self {
        let Bench { rig, options, .. } = bench;
        // Frames of one check that arrive late must not count in the next.
        let serial = AtomicU32::new(u32::try_from(earlier.len()).unwrap_or(0) << 24);
        let record = Mutex::default();
        Self { rig, card: &rig.card, options, bench, earlier, is_setting, serial, record }
    }

    pub(crate) fn vf_count(&self) -> u32 {
        self.rig.baseline.vf_count()
    }

    /// Returns the rig to its baseline, between two parts of a check.
    pub(crate) fn reset(&self) -> Step {
        self.record().primed.clear();
        Ok(self.rig.reset()?)
    }

    /// Takes a VF up and down before its first use, so that its driver sets the card up afresh.
    /// Otherwise what no snapshot shows, such as a lost receive filter, would fail later checks.
    pub(crate) fn prime(&self, vf: u32) -> Step {
        if !self.record().primed.insert(vf) {
            return Ok(());
        }
        for name in self.card.vf(vf)?.netdevs()? {
            let index = self.card.host.link_by_name(&name)?.index;
            for up in [true, false] {
                self.card.host.set_link(index, LinkChange::new().up(up))?;
            }
        }
        Ok(())
    }

    /// Milliseconds of each ADD that has succeeded.
    pub(crate) fn attach_times(&self) -> Vec<f64> {
        self.record().attach_ms.clone()
    }

    /// Records a rate for the report's plot.
    pub(crate) fn plot(&self, rate: Throughput) {
        self.record().throughput.push(rate);
    }

    /// Ends the check if the run was interrupted.
    pub(crate) fn proceed(&self) -> Step {
        match self.bench.interrupted.load(Ordering::Relaxed) {
            true => Err(Stop::Skip("the run was interrupted".into())),
            false => Ok(()),
        }
    }

    /// Whether `condition` comes true within `limit`.
    pub(crate) fn within(
        &self,
        limit: Duration,
        mut condition: impl FnMut() -> Step<bool>,
    ) -> Step<bool> {
        poll(limit, || self.proceed().and_then(|()| condition()))
    }

    /// Records a claim about what the card or the plugin did, and goes on either way.
    pub(crate) fn expect(&self, claim: impl Display, held: bool, observed: impl Display) {
        let stage = if self.is_setting { Stage::Enforced } else { Stage::Observed };
        self.expect_at(stage, claim, held, observed);
    }

    pub(crate) fn expect_at(
        &self,
        stage: Stage,
        claim: impl Display,
        held: bool,
        observed: impl Display,
    ) {
        self.find(stage, if held { Outcome::Held } else { Outcome::Broken }, claim, observed);
    }

    /// Records a part that was not tested, which the report then names beside the verdict.
    pub(crate) fn left_out(&self, part: impl Display, why: impl Display) {
        self.note(part, format!("{}{why}", Finding::LEFT_OUT));
    }

    /// Records a measurement.
    pub(crate) fn note(&self, subject: impl Display, observed: impl Display) {
        self.find(Stage::Observed, Outcome::Note, subject, observed);
    }

    /// Records the driver's refusal of `what`, and gives the end of the check.
    pub(crate) fn refused(&self, what: impl Display, cause: impl Display) -> Stop {
        self.find(Stage::Accepted, Outcome::Refused, &what, format!("the driver says: {cause}"));
        Stop::Unsupported(format!("the driver refuses {what}: {cause}"))
    }

    /// Records the driver's answer to a request that no plugin made.
    pub(crate) fn accepted(&self, what: impl Display, answer: ferrule_link::Result<()>) -> Step {
        answer.map_err(|error| self.refused(&what, error))?;
        self.expect_at(Stage::Accepted, what, true, "the driver took it");
        Ok(())
    }

    pub(super) fn find(
        &self,
        stage: Stage,
        outcome: Outcome,
        claim: impl Display,
        observed: impl Display,
    ) {
        let finding =
            Finding { stage, outcome, claim: claim.to_string(), observed: observed.to_string() };
        let evidence = &mut self.record().evidence;
        // A loop that sees the same each time says it once.
        if !evidence.contains(&finding) {
            evidence.push(finding);
        }
    }

    pub(super) fn next_serial(&self) -> u32 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// To a tenth.
pub(crate) fn milliseconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 10_000.0).round() / 10.0
}
