//! The conclusions, figures and words that every form of a report shares.

use super::model::{CheckResult, Facts, Inventory, Report, Verdict};

impl Report {
    pub(crate) fn count(&self, verdict: Verdict) -> usize {
        self.checks.iter().filter(|check| check.verdict == verdict).count()
    }

    /// What is wrong with the run as a whole, whatever its checks say.
    pub(super) fn defect(&self) -> Option<&str> {
        let nothing_passed = self.count(Verdict::Pass) == 0;
        self.incomplete.as_deref().or(nothing_passed.then_some("no check passed"))
    }

    pub(crate) fn is_green(&self) -> bool {
        self.defect().is_none() && self.count(Verdict::Fail) + self.count(Verdict::Error) == 0
    }

    /// The result in one line.
    pub(crate) fn headline(&self) -> String {
        let counts = Verdict::ALL.map(|verdict| format!("{} {verdict}", self.count(verdict)));
        let result = if self.is_green() { "PASSED" } else { "NOT PASSED" };
        let defect = self.defect().map(|defect| format!(" ({defect})")).unwrap_or_default();
        format!("{result}{defect}: {}", counts.join(", "))
    }
}

impl Inventory {
    /// Labels and values, in the order that a reader wants them.
    pub(super) fn rows(&self) -> Vec<(&'static str, String)> {
        let binaries = self.binaries.iter().map(|(path, sum)| format!("{path} (SHA-256 {sum})"));
        let ids = format!("PF {}, VF {}, board {}", self.pf_id, self.vf_id, self.subsystem_id);
        vec![
            ("Card", self.card.clone()),
            ("Platform", format!("{} ({})", self.platform, self.platform_basis)),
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
