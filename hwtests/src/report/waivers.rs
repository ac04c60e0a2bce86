//! Which failures a report's waivers cover, and which waivers have outlived their failure.

use std::fmt;

use super::model::{CheckResult, Finding, Outcome, Report, Verdict, Waiver};

impl Report {
    /// The reasons for which a check is waived, if it failed and each of its faults is covered.
    pub(super) fn waiver_of(&self, check: &CheckResult) -> Option<String> {
        // An error of the rig may have hidden faults that no one knows of.
        let is_cut_off = check.finding(Finding::CUT_OFF).is_some();
        let waivers: Vec<_> = self.waivers.iter().filter(|it| it.is_needed_by(check)).collect();
        let is_covered = |fault: &String| waivers.iter().any(|waiver| waiver.covers(fault));
        (!waivers.is_empty() && !is_cut_off && check.faults().iter().all(is_covered))
            .then(|| waivers.iter().map(|it| &*it.reason).collect::<Vec<_>>().join("; "))
    }

    pub(super) fn waived_count(&self) -> usize {
        self.checks.iter().filter_map(|check| self.waiver_of(check)).count()
    }

    /// Those whose check ran to its end without the failure. One that did not run shows nothing.
    pub(super) fn needless_waivers(&self) -> impl Iterator<Item = &Waiver> {
        self.waivers.iter().filter(|waiver| {
            let is_over = |check: &CheckResult| check.is_whole() && !waiver.is_needed_by(check);
            self.check(&waiver.check).is_some_and(is_over)
        })
    }

    /// After a change to the evidence's text, waives the same checks as `original` and no others.
    pub(crate) fn waive_as(&mut self, original: &Self) {
        for check in &original.checks {
            let is_waived = self.check(&check.id).and_then(|it| self.waiver_of(it)).is_some();
            match (original.waiver_of(check).is_some(), is_waived) {
                (true, false) => {
                    let own = self.waivers.iter_mut().filter(|it| it.check == check.id);
                    own.for_each(|waiver| waiver.only = None);
                }
                (false, true) => self.waivers.retain(|it| it.check != check.id),
                _ => {}
            }
        }
    }
}

impl Waiver {
    fn covers(&self, fault: &str) -> bool {
        // Text that was pasted from a page or a mail may have other spaces.
        let plain = |text: &str| text.to_lowercase().replace(char::is_whitespace, " ");
        // Release 0.1.0 kept only the first of a check's kernel messages, and their number.
        let hides_more = fault.ends_with(" such lines)") && !fault.ends_with("(1 such lines)");
        self.only.as_ref().is_none_or(|text| !hides_more && plain(fault).contains(&plain(text)))
    }

    fn is_needed_by(&self, check: &CheckResult) -> bool {
        self.check == check.id && check.faults().iter().any(|fault| self.covers(fault))
    }
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.check)?;
        self.only.iter().try_for_each(|text| write!(f, " [{text}]"))
    }
}

impl CheckResult {
    pub(super) fn finding(&self, claim: &str) -> Option<&Finding> {
        self.evidence.iter().find(|finding| finding.claim == claim)
    }

    /// Whether it ran to its end, and left nothing out.
    fn is_whole(&self) -> bool {
        let ended = match self.verdict {
            Verdict::Pass | Verdict::Unsupported => true,
            Verdict::Fail => {
                self.evidence.iter().any(|finding| finding.outcome == Outcome::Broken)
                    && self.finding(Finding::GOES_ON).is_none()
            }
            Verdict::Skipped | Verdict::Error => false,
        };
        ended && self.gaps().is_none()
    }

    /// Each thing that made it fail.
    fn faults(&self) -> Vec<String> {
        let broken = self.evidence.iter().filter(|finding| finding.outcome == Outcome::Broken);
        let faults: Vec<_> = broken.map(|it| format!("{}: {}", it.claim, it.observed)).collect();
        match self.verdict {
            Verdict::Fail if faults.is_empty() => vec![self.reason.clone()],
            Verdict::Fail => faults,
            _ => Vec::new(),
        }
    }
}
