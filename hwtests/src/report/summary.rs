//! The conclusions, figures and words that every form of a report shares.

use super::model::{CheckResult, Facts, Inventory, Report, Throughput, Verdict};

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Passed,
    /// Nothing went wrong, but a claim was not tested.
    Incomplete,
    NotPassed,
}

impl Standing {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Passed => "Passed",
            Self::Incomplete => "Incomplete",
            Self::NotPassed => "Not passed",
        }
    }
}

impl Report {
    pub(crate) fn count(&self, verdict: Verdict) -> usize {
        self.checks.iter().filter(|check| check.verdict == verdict).count()
    }

    pub(super) fn check(&self, id: &str) -> Option<&CheckResult> {
        self.checks.iter().find(|check| check.id == id)
    }

    /// What is wrong with the run as a whole, whatever its checks say.
    pub(super) fn defect(&self) -> Option<String> {
        let unproven = self.unproven();
        let unproven = (!unproven.is_empty())
            .then(|| format!("claimed but not tested: {}", unproven.join(", ")));
        let nothing_passed = (self.count(Verdict::Pass) == 0).then(|| "no check passed".into());
        self.incomplete.clone().or(unproven).or(nothing_passed)
    }

    pub(super) fn standing(&self) -> Standing {
        let faults = self.count(Verdict::Fail) - self.waived_count() + self.count(Verdict::Error);
        if faults > 0 || self.incomplete.is_some() {
            Standing::NotPassed
        } else if !self.unproven().is_empty() {
            Standing::Incomplete
        } else if self.defect().is_some() {
            Standing::NotPassed
        } else {
            Standing::Passed
        }
    }

    pub(crate) fn is_green(&self) -> bool {
        self.standing() == Standing::Passed
    }

    /// What keeps the result from meaning all that it could.
    pub(super) fn reservations(&self) -> Option<String> {
        let waived = match self.waived_count() {
            0 => None,
            1 => Some("1 failure waived".into()),
            count => Some(format!("{count} failures waived")),
        };
        let short = self.is_cut_short().then(|| "cut short".to_owned());
        waived.into_iter().chain(short).reduce(|all, next| format!("{all}, {next}"))
    }

    /// Why a check did not pass and any waiver of that, or what its pass leaves out.
    pub(crate) fn remark(&self, check: &CheckResult) -> String {
        match (self.waiver_of(check), check.gaps()) {
            (Some(why), _) => format!("waived ({why}): {}", check.reason),
            (None, Some(gaps)) if check.reason.is_empty() => format!("left out: {gaps}"),
            _ => check.reason.clone(),
        }
    }

    /// The result in one line.
    pub(crate) fn headline(&self) -> String {
        let counts = Verdict::ALL.map(|verdict| format!("{} {verdict}", self.count(verdict)));
        let aside = |text: Option<String>| text.map(|it| format!(" ({it})")).unwrap_or_default();
        // A pass must not be read without its reservations.
        let (before, after) = match self.is_green() {
            true => (self.reservations(), None),
            false => (self.defect(), self.reservations()),
        };
        let result = self.standing().word().to_uppercase();
        format!("{result}{}: {}{}", aside(before), counts.join(", "), aside(after))
    }
}

impl Inventory {
    /// Labels and values, in the order that a reader wants them.
    pub(super) fn rows(&self) -> Vec<(&'static str, String)> {
        let binaries = self.binaries.iter().map(|(path, sum)| format!("{path} (SHA-256 {sum})"));
        let ids = format!("PF {}, VF {}, board {}", self.pf_id, self.vf_id, self.subsystem_id);
        let known = |text: &Option<String>| text.clone().unwrap_or("unknown".into());
        vec![
            ("Card", self.card.clone()),
            ("Platform", format!("{} ({})", self.platform, self.platform_basis)),
            ("Part number", known(&self.part_number)),
            ("Serial number", known(&self.serial_number)),
            ("PCI IDs", ids),
            ("Port", self.port.clone()),
            ("PF driver", self.driver.clone()),
            ("VF driver", self.vf_driver.clone()),
            ("Firmware", self.firmware.clone()),
            ("Kernel", self.kernel.clone()),
            ("VFs", format!("{} of {}", self.vfs, self.total_vfs)),
            ("Link", self.speed.map_or("speed unknown".into(), |speed| format!("{speed} Mbit/s"))),
            ("Peer", self.peer.clone().unwrap_or("none".into())),
            ("Server", self.server.clone()),
            ("BIOS", self.bios.clone()),
            ("CPU", self.cpu.clone()),
            ("Host", known(&self.host)),
            ("Command line", self.kernel_command_line.clone()),
            ("Programs", binaries.collect::<Vec<_>>().join(", ")),
        ]
    }
}

impl CheckResult {
    /// The matrix's cells for accepted, read back and enforced.
    pub(crate) fn fact_words(&self) -> [&'static str; 3] {
        let Some(Facts { accepted, read_back, enforced }) = self.facts else { return [""; 3] };
        [accepted, read_back, enforced].map(|fact| match fact {
            Some(true) => "yes",
            Some(false) => "no",
            None => "-",
        })
    }
}

impl Throughput {
    pub(crate) fn mbit_per_second(&self) -> f64 {
        self.frames_per_second * f64::from(self.frame_bytes) * 8.0 / 1e6
    }
}

/// The nearest-rank percentile.
pub(crate) fn percentile(values: &[f64], percent: usize) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied()
}

/// One line with nothing in it that a terminal obeys, that reorders text or that XML forbids.
pub(crate) fn printable(text: &str) -> String {
    let clean = |c: char| match c {
        '\n' | '\r' | '\t' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        c if c.is_control() => '\u{fffd}',
        c => c,
    };
    text.chars().map(clean).collect()
}

/// A report may come from anyone, so only a file in its own `pcap` folder is linked or read.
pub(crate) fn is_capture(path: &str) -> bool {
    let name = path.strip_prefix("pcap/").filter(|name| name.ends_with(".pcap"));
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)))
}
