//! A check, from what it needs to its result.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::state::{Bench, Record, Trial, milliseconds};
use super::verdict::{self, Step, Stop};
use crate::process::Tool;
use crate::report::{CheckResult, LogLine};
use crate::rig::KernelLog;
use crate::wire::pcap::Captures;

pub(crate) struct Check {
    pub group: &'static str,
    pub id: &'static str,
    pub run: fn(&Trial) -> Step,
    /// Without these it is skipped.
    pub needs: &'static [Need],
    pub proves: &'static str,
    /// Whether it is about a setting, and so passes only if that is seen to be enforced.
    pub is_setting: bool,
    /// Whether it does what a driver should refuse, and may complain of.
    pub provokes: bool,
}

/// Something that a rig may lack.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Need {
    Sriov,
    Sriovdp,
    Peer,
    Vfs(u32),
    Disruption,
    Multus,
    SecondPf,
    Tool(Tool),
    /// A CNI plugin, and where it comes from.
    Plugin(&'static str, &'static str),
}

impl Check {
    pub(crate) const fn provoking(self) -> Self {
        Self { provokes: true, ..self }
    }

    pub(crate) fn is_among(&self, checks: &[&Self]) -> bool {
        checks.iter().any(|other| other.id == self.id)
    }

    /// Runs the check, and then says whether the rig could be made ready for another.
    pub(crate) fn conduct(
        &self,
        bench: Bench,
        earlier: &[CheckResult],
        claimed: bool,
    ) -> (CheckResult, Captures, anyhow::Result<()>) {
        let trial = Trial::new(bench, self.is_setting, earlier);
        let (start, log) = (Instant::now(), KernelLog::open());
        let run = || {
            trial.proceed()?;
            self.needs.iter().try_for_each(|&need| trial.require(need))?;
            trial.await_link()?;
            let before = bench.rig.errors()?;
            let end = (self.run)(&trial);
            let noted = bench.rig.errors().map(|now| {
                for ((port, is), (_, was)) in now.into_iter().zip(&before) {
                    trial.note(format!("the {port}'s error counters"), is.since(was));
                }
            });
            end.and(noted.map_err(Stop::from))
        };
        let end = panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
            Err(anyhow!("the check panicked, which is a bug in hwtests").into())
        });
        let reset = bench.rig.reset();
        let log = log.map(KernelLog::read).unwrap_or_default();
        let (result, captures) = self.conclude(&trial, end, claimed, start.elapsed(), log);
        (result, captures, reset)
    }

    /// The result of a check that cannot have its turn.
    pub(crate) fn abandon(&self, bench: Bench, claimed: bool) -> CheckResult {
        let trial = Trial::new(bench, self.is_setting, &[]);
        let end = Err(anyhow!("an earlier check left the rig unusable").into());
        self.conclude(&trial, end, claimed, Duration::ZERO, Vec::new()).0
    }

    fn conclude(
        &self,
        trial: &Trial,
        end: Step,
        claimed: bool,
        took: Duration,
        log: Vec<LogLine>,
    ) -> (CheckResult, Captures) {
        let Record { mut evidence, calls, attach_ms, throughput, captures, .. } =
            std::mem::take(&mut *trial.record());
        let file = |(port, packets)| (format!("pcap/{}.{port}.pcap", self.id), packets);
        let captures: Captures = captures.into_iter().map(file).collect();
        let Self { id, group, proves, is_setting, .. } = *self;
        let sequel = verdict::sequel(&evidence, &end, claimed);
        let (verdict, reason) = verdict::judge(&evidence, end, is_setting, claimed);
        evidence.extend(sequel);
        let result = CheckResult {
            id: id.into(),
            group: group.into(),
            proves: proves.into(),
            verdict,
            reason,
            claimed,
            facts: is_setting.then(|| verdict::facts(&evidence)).flatten(),
            seconds: milliseconds(took).round() / 1000.0,
            evidence,
            calls,
            attach_ms,
            throughput,
            kernel_log: log,
            captures: captures.keys().cloned().collect(),
        };
        (result, captures)
    }
}

impl Trial<'_> {
    /// Skips the rest of the check unless the rig has this.
    pub(crate) fn require(&self, need: Need) -> Step {
        let (programs, vfs) = (self.bench.programs, self.vf_count());
        let lack = match need {
            Need::Peer => return self.peer().and_then(|_| self.require_legacy_mode()),
            Need::Sriov if programs.sriov.is_none() => "sriov in --bin-dir".into(),
            Need::Sriovdp if programs.sriovdp.is_none() => "sriovdp in --bin-dir".into(),
            Need::Disruption if !self.bench.disruptive => "--disruptive".into(),
            Need::Vfs(count) if vfs < count => format!("{count} VFs, and the PF has {vfs}"),
            Need::Multus if programs.multus.is_none() => "multus in --bin-dir".into(),
            Need::SecondPf if self.rig.second.is_none() => "--bond-pf".into(),
            Need::Tool(tool) if let Some(lack) = tool.lack() => lack,
            Need::Plugin(name, source) if !programs.has_cni_plugin(name) => {
                format!("the CNI plugin {name} in --bin-dir or /opt/cni/bin, from {source}")
            }
            _ => return Ok(()),
        };
        Err(Stop::Skip(format!("needs {lack}")))
    }

    /// In switchdev mode a VF's frames go only to its representor, and that is no fault of the card.
    pub(super) fn require_legacy_mode(&self) -> Step {
        if self.card.representors()?.is_empty() {
            return Ok(());
        }
        let address = self.card.function.address();
        Err(Stop::Skip(format!("needs `devlink dev eswitch set pci/{address} mode legacy`")))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sriov => f.write_str("sriov"),
            Self::Sriovdp => f.write_str("sriovdp"),
            Self::Multus => f.write_str("multus"),
            Self::SecondPf => f.write_str("--bond-pf"),
            Self::Tool(Tool { name, .. }) | Self::Plugin(name, _) => f.write_str(name),
            Self::Peer => f.write_str("peer"),
            Self::Vfs(count) => write!(f, "{count} VFs"),
            Self::Disruption => f.write_str("--disruptive"),
        }
    }
}
