//! What a run does not show. Every form of a report puts this right under its result.

use std::collections::BTreeSet;

use super::model::{CheckResult, Finding, Outcome, Platform, Report, Verdict};
use crate::options::Options;

impl Report {
    /// Labels and sentences, the gravest first.
    pub(crate) fn caveats(&self) -> Vec<(&'static str, String)> {
        let emulated = (self.rig.platform == Platform::Emulated)
            .then(|| "These results say nothing about hardware.".to_owned());
        let unproven = self.claimed().into_iter();
        let unproven = unproven.filter_map(|id| Some(format!("{id} ({})", self.why_untested(id)?)));
        let passed = self.checks.iter();
        let passed =
            passed.filter(|it| it.verdict == Verdict::Pass || self.waiver_of(it).is_some());
        let partial = passed.filter_map(|check| Some(format!("{} ({})", check.id, check.gaps()?)));
        let waived = self
            .checks
            .iter()
            .filter_map(|check| Some(format!("{} ({})", check.id, self.waiver_of(check)?)));
        let redacted = self.redacted.then(|| {
            "Host names, serial numbers, real MACs and the kernel's command line are removed."
                .into()
        });
        let caveats = [
            ("Emulated card", emulated),
            ("Claimed but not tested", listed(unproven)),
            ("Failed but waived", listed(waived)),
            ("Waivers no longer needed", listed(self.needless_waivers().map(ToString::to_string))),
            ("Cut short", listed(self.shortfalls())),
            ("Not selected", listed(self.not_selected.iter().cloned())),
            ("Parts left out", listed(partial)),
            ("Redacted", redacted),
        ];
        caveats.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }

    /// Older reports have no list, and mark only the claimed checks that were selected.
    pub(super) fn claimed(&self) -> BTreeSet<&str> {
        let marked = self.checks.iter().filter(|check| check.claimed).map(|check| &check.id);
        self.claims.iter().chain(marked).map(String::as_str).collect()
    }

    /// The claims that were not put to the test.
    pub(super) fn unproven(&self) -> Vec<&str> {
        self.claimed().into_iter().filter(|id| self.why_untested(id).is_some()).collect()
    }

    fn why_untested(&self, id: &str) -> Option<&str> {
        let Some(check) = self.check(id) else { return Some("not selected") };
        if check.verdict == Verdict::Skipped {
            return Some(&check.reason);
        }
        // A waived fault must not hide that the rest of the check was skipped.
        let rest = self.waiver_of(check).and(check.finding(Finding::REST))?;
        Some(rest.observed.trim_start_matches(Finding::LEFT_OUT))
    }

    /// Each count or wait that was below a full run's.
    pub(super) fn shortfalls(&self) -> Vec<String> {
        let shortfall = |(flag, full): (String, String)| {
            let used = self.options.get(&flag)?.parse::<u64>().ok()?;
            (used < full.parse().ok()?).then(|| format!("{flag} {used} of {full}"))
        };
        Options::full().listed().into_iter().filter_map(shortfall).collect()
    }

    /// Whether it did less than a run with no such flags.
    pub(super) fn is_cut_short(&self) -> bool {
        !self.not_selected.is_empty() || !self.shortfalls().is_empty()
    }
}

impl CheckResult {
    /// The parts that it left out.
    pub(super) fn left_out(&self) -> Vec<&str> {
        let notes = self.evidence.iter().filter(|finding| finding.outcome == Outcome::Note);
        let gaps = notes.filter(|note| note.observed.starts_with(Finding::LEFT_OUT));
        let mut parts: Vec<_> = gaps.map(|gap| &*gap.claim).collect();
        parts.dedup();
        parts
    }

    /// The same as one text, if there are any.
    pub(super) fn gaps(&self) -> Option<String> {
        Some(self.left_out().join("; ")).filter(|gaps| !gaps.is_empty())
    }
}

pub(super) fn listed(items: impl IntoIterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.into_iter().collect();
    (!items.is_empty()).then(|| items.join(", ") + ".")
}
