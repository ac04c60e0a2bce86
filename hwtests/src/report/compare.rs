//! What changed from one report to another.

use std::fmt;

use super::caveats::listed;
use super::model::{CheckResult, Outcome, Report, Verdict};
use super::summary::{percentile, printable};

/// The differences between two runs, each as a line of text.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Comparison {
    /// Why the verdicts of the two cannot simply be set side by side.
    pub unlike: Vec<String>,
    pub rig: Vec<String>,
    pub regressions: Vec<String>,
    pub improvements: Vec<String>,
    pub other: Vec<String>,
    /// The median attach time of each run. It is shown and not judged.
    attach_ms: Option<(f64, f64)>,
}

impl Comparison {
    pub(crate) fn new(old: &Report, new: &Report) -> Self {
        let attach_ms = median_attach(old).zip(median_attach(new));
        let mut changes = Self { unlike: unlike(old, new), attach_ms, ..Self::default() };
        for ((label, was), (_, is)) in old.rig.rows().into_iter().zip(new.rig.rows()) {
            changes.rig.extend((was != is).then(|| format!("{label}: {was} -> {is}")));
        }
        for (option, was) in &old.options {
            let is = new.options.get(option).filter(|&is| is != was);
            changes.rig.extend(is.map(|is| format!("--{option}: {was} -> {is}")));
        }
        changes.regressions.extend(new.incomplete.iter().map(|why| format!("the run: {why}")));
        for was in &old.checks {
            changes.add(was, new.check(&was.id));
        }
        let added = new.checks.iter().filter(|is| old.check(&is.id).is_none());
        changes.other.extend(added.map(|is| format!("{}: not run -> {}", is.id, state(is))));
        changes
    }

    fn add(&mut self, was: &CheckResult, is: Option<&CheckResult>) {
        use Verdict::{Fail, Pass, Unsupported};
        let list = match (was.verdict, is) {
            (Fail, Some(is)) if is.verdict == Fail => {
                let claims = newly_broken(was, is);
                return self
                    .regressions
                    .extend(claims.map(|c| format!("{}: no longer: {c}", is.id)));
            }
            (Pass, Some(is)) if is.verdict == Pass => {
                let lost = is.left_out().into_iter().filter(|it| !was.left_out().contains(it));
                return self
                    .regressions
                    .extend(lost.map(|it| format!("{}: left out: {it}", is.id)));
            }
            (verdict, Some(is)) if is.verdict == verdict => return,
            // Also when it was only left out: a comparison must not pass for want of evidence.
            (Pass, _) => &mut self.regressions,
            // The driver refused both times, and only the claim is new.
            (Unsupported, Some(is)) if is.claimed && is.is_refusal() && !was.claimed => {
                &mut self.other
            }
            (Unsupported, Some(is)) if is.verdict == Fail => &mut self.regressions,
            (_, Some(is)) if is.verdict == Pass => &mut self.improvements,
            _ => &mut self.other,
        };
        list.push(format!("{}: {} -> {}", was.id, was.verdict, is.map_or("not run".into(), state)));
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sections = [
            ("Not like for like", &self.unlike),
            ("Rig", &self.rig),
            ("Regressions", &self.regressions),
            ("Improvements", &self.improvements),
            ("Other changes", &self.other),
        ];
        for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "{title}")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))?;
        }
        if let Some((was, is)) = self.attach_ms {
            writeln!(f, "Median attach time: {was:.0} ms -> {is:.0} ms")?;
        }
        match self.regressions.len() {
            0 => write!(f, "No regression"),
            1 => write!(f, "1 regression"),
            count => write!(f, "{count} regressions"),
        }
    }
}

fn unlike(old: &Report, new: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for (which, this, other) in [("first", old, new), ("second", new, old)] {
        let own = listed(this.claimed().difference(&other.claimed()).map(|&id| id.to_owned()));
        lines
            .extend(own.map(|ids| format!("The claims differ: only the {which} run claims {ids}")));
    }
    for (which, this, other) in [("first", old, new), ("second", new, old)] {
        let short = listed(this.shortfalls()).filter(|_| this.shortfalls() != other.shortfalls());
        lines.extend(short.map(|short| format!("The {which} run was cut short: {short}")));
        let own = this.not_selected.iter().filter(|id| other.check(id).is_some()).cloned();
        lines.extend(listed(own).map(|ids| format!("The {which} run did not select {ids}")));
    }
    if old.waivers != new.waivers {
        lines.push("The waivers differ. Verdicts are compared as if there were none.".into());
    }
    if old.rig.platform != new.rig.platform {
        let (was, is) = (old.rig.platform, new.rig.platform);
        lines.push(format!("The first card is {was}, and the second is {is}."));
    }
    lines
}

impl CheckResult {
    /// Whether all that went wrong is that the driver does not have the feature.
    fn is_refusal(&self) -> bool {
        self.reason.starts_with(Self::CLAIMED_BUT)
    }
}

fn state(check: &CheckResult) -> String {
    match check.reason.as_str() {
        "" => check.verdict.to_string(),
        reason => format!("{} ({reason})", check.verdict),
    }
}

/// A check that already failed can still get worse.
fn newly_broken<'a>(was: &'a CheckResult, is: &'a CheckResult) -> impl Iterator<Item = &'a str> {
    let broken = is.evidence.iter().filter(|finding| finding.outcome == Outcome::Broken);
    let once_held = |claim: &&str| {
        let same = || was.evidence.iter().filter(|finding| finding.claim == *claim);
        same().any(|finding| finding.outcome == Outcome::Held)
            && same().all(|finding| finding.outcome != Outcome::Broken)
    };
    broken.map(|finding| finding.claim.as_str()).filter(once_held)
}

fn median_attach(report: &Report) -> Option<f64> {
    let all: Vec<_> = report.checks.iter().flat_map(|check| &check.attach_ms).copied().collect();
    percentile(&all, 50)
}
