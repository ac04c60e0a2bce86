//! Which failures a report's waivers cover, and which waivers have outlived their failure.

use std::fmt;

use super::model::{CheckResult, Finding, Outcome, Report, Verdict, Waiver};

impl Report {
    /// The reasons for which a check is waived, if it failed and each of its faults is covered.
    pub(super) fn waiver_of(&self, check: &CheckResult) -> Option<String> {
        // An error of the rig may have hidden faults that no one knows of.
        let is_cut_off = check.evidence.iter().any(|finding| finding.claim == Finding::CUT_OFF);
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
            self.check(&waiver.check).is_some_and(|check| match check.verdict {
                Verdict::Pass | Verdict::Unsupported => {
                    check.gaps().is_none() || waiver.only.is_none()
                }
                Verdict::Fail => check.gaps().is_none() && !waiver.is_needed_by(check),
                Verdict::Skipped | Verdict::Error => false,
            })
        })
    }
}

impl Waiver {
    fn covers(&self, fault: &str) -> bool {
        // Text that was pasted from a page or a mail may have other spaces.
        let plain = |text: &str| text.to_lowercase().replace(char::is_whitespace, " ");
        self.only.as_ref().is_none_or(|text| plain(fault).contains(&plain(text)))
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
