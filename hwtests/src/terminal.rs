//! Progress on stderr and tables on stdout.
//!
//! Write errors are ignored: a closed pipe or a lost terminal must not stop a run from restoring.

use std::io::{self, IsTerminal, Write};

use crate::report::{CheckResult, Report, Verdict, printable};

/// The longest reason in the closing table. The reports have it whole.
const REASON_WIDTH: usize = 110;

pub(crate) fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

pub(crate) fn status(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Starts the line that [`finished`] ends.
pub(crate) fn started(number: usize, of: usize, id: &str) {
    let _ = write!(io::stderr(), "[{number:2}/{of}] {id:<16}");
}

pub(crate) fn finished(result: &CheckResult) {
    let verdict = paint(result.verdict, io::stderr().is_terminal());
    status(&format!("{verdict} {:6.1} s", result.seconds));
}

pub(crate) fn results(report: &Report) -> String {
    let row =
        |id: &str, verdict: &str, [accepted, read_back, enforced]: [&str; 3], reason: &str| {
            let row =
                format!("{id:<16}{verdict}  {accepted:<10}{read_back:<11}{enforced:<10}{reason}");
            row.trim_end().to_owned() + "\n"
        };
    let mut table = row("CHECK", "VERDICT    ", ["ACCEPTED", "READ BACK", "ENFORCED"], "REASON");
    for check in &report.checks {
        let mut reason = printable(&report.remark(check));
        if let Some((end, _)) = reason.char_indices().nth(REASON_WIDTH) {
            reason.replace_range(end.., "...");
        }
        let verdict = paint(check.verdict, io::stdout().is_terminal());
        table += &row(&printable(&check.id), &verdict, check.fact_words(), &reason);
    }
    let card = format!("{} ({})", report.rig.card, report.rig.platform);
    let caveats = report.caveats().into_iter().map(|(label, text)| format!("{label}: {text}"));
    let lines = [card, report.headline()].into_iter().chain(caveats);
    lines.fold(table, |text, line| text + "\n" + &printable(&line))
}

fn paint(verdict: Verdict, terminal: bool) -> String {
    if !terminal || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        return format!("{verdict:<11}");
    }
    let colour = match verdict {
        Verdict::Pass => 32,
        Verdict::Fail => 31,
        Verdict::Unsupported => 33,
        Verdict::Skipped => 2,
        Verdict::Error => 35,
    };
    format!("\x1b[{colour}m{verdict:<11}\x1b[0m")
}
