//! JUnit XML, for CI servers.

use maud::{PreEscaped, html};

use super::model::{Report, Verdict};
use super::summary::printable;

pub(super) fn document(report: &Report) -> String {
    // CI shows a file of skips as green, so a defective run gets a failing case of its own.
    let defect = report.defect();
    let extra = usize::from(defect.is_some());
    // Few CI servers show properties, so each caveat is a skipped case.
    let caveats = report.caveats();
    let (unjudged, waived) = (
        report.count(Verdict::Skipped) + report.count(Verdict::Unsupported),
        report.waived_count(),
    );
    let skipped = unjudged + waived + caveats.len();
    html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites {
            testsuite name="hwtests" tests=(report.checks.len() + caveats.len() + extra)
                failures=(report.count(Verdict::Fail) - waived) errors=(report.count(Verdict::Error) + extra)
                skipped=(skipped) time=(report.seconds)
                timestamp=(printable(report.started.trim_end_matches('Z'))) {
                properties {
                    property name="Result" value=(printable(&report.headline())) {}
                    @for note in &report.notes { property name="Note" value=(printable(note)) {} }
                    @for (label, value) in report.rig.rows() {
                        property name=(label) value=(printable(&value)) {}
                    }
                }
                @for check in &report.checks {
                    @let reason = printable(&report.remark(check));
                    "\n"
                    testcase classname={ "hwtests." (printable(&check.group)) }
                        name=(printable(&check.id)) time=(check.seconds) {
                        @match check.verdict {
                            Verdict::Pass => {}
                            Verdict::Fail if report.waiver_of(check).is_some() => skipped message=(reason) {}
                            Verdict::Fail => failure message=(reason) {}
                            Verdict::Error => error message=(reason) {}
                            Verdict::Skipped => skipped message=(reason) {}
                            Verdict::Unsupported => skipped message={ "unsupported: " (reason) } {}
                        }
                        system-out {
                            @for finding in &check.evidence { (printable(&finding.to_string())) "\n" }
                        }
                    }
                }
                @for (label, text) in &caveats {
                    "\n"
                    testcase classname="hwtests.caveats" name=(label) { skipped message=(printable(text)) {} }
                }
                @if let Some(defect) = &defect {
                    testcase classname="hwtests" name="run" { error message=(printable(defect)) {} }
                }
            }
        }
        "\n"
    }
    .into_string()
}
