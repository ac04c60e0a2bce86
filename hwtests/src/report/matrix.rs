//! One page of checks against runs.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::model::{CheckResult, Report, Verdict};
use super::page::{badge, caveats, document, notes, qualifier, tone};
use super::summary::printable;

/// The rows of the rig that are shown even where all runs agree.
const ALWAYS: [&str; 5] = ["Card", "Platform", "PF driver", "Firmware", "Kernel"];
/// Too long for a column. `compare` shows them.
const NEVER: [&str; 2] = ["Command line", "Programs"];

/// Each run comes with the name of its column.
pub(crate) fn matrix(runs: &[(String, Report)]) -> String {
    let reports: Vec<_> = runs.iter().map(|(_, report)| report).collect();
    let body = html! {
        header {
            p.kicker { "SR-IOV validation matrix" }
            h1 { (runs.len()) @if runs.len() == 1 { " run" } @else { " runs side by side" } }
            p.quiet { "A shaded row differs between the runs. Each run's limits and reasons follow the table." }
        }
        @if reports.windows(2).any(|pair| pair[0].claimed() != pair[1].claimed()) {
            div.notice { p {
                b { "The claims differ: " }
                "a feature that the driver refuses is a failure only in a run that claims it."
            } }
        }
        div.scroll { table.runs {
            thead { tr {
                th {}
                @for (number, (name, _)) in runs.iter().enumerate() {
                    th { a href={ "#run-" (number) } { (printable(name)) } }
                }
            } }
            (heads(&reports))
            (verdicts(&reports))
        } }
        @for (number, (name, report)) in runs.iter().enumerate() { (details(number, name, report)) }
    };
    document("SR-IOV validation matrix", &body)
}

fn heads(reports: &[&Report]) -> Markup {
    let rigs: Vec<_> = reports.iter().map(|report| report.rig.rows()).collect();
    html! { tbody {
        tr {
            th { "Result" }
            @for report in reports { td {
                span class={ "badge " (tone(report)) } { (report.standing().word()) }
                div.quiet { (qualifier(report)) }
            } }
        }
        tr { th { "Started" } @for report in reports { td { (printable(&report.started)) } } }
        @for (row, (label, first)) in rigs.first().into_iter().flatten().enumerate() {
            @let differs = rigs.iter().any(|rig| rig[row].1 != *first);
            @if ALWAYS.contains(label) || (differs && !NEVER.contains(label)) {
                tr.differs[differs] {
                    th { (label) }
                    @for rig in &rigs { td { (printable(&rig[row].1)) } }
                }
            }
        }
    } }
}

fn verdicts(reports: &[&Report]) -> Markup {
    html! {
        @for group in all_checks(reports).chunk_by(|a, b| a.group == b.group) { tbody {
            tr.group { th colspan=(reports.len() + 1) { (printable(&group[0].group)) } }
            @for row in group {
                @let verdict = |report: &Report| report.check(&row.id).map(|check| check.verdict);
                tr.differs[reports.iter().any(|report| verdict(report) != Some(row.verdict))] {
                    th title=(printable(&row.proves)) { (printable(&row.id)) }
                    @for report in reports { td { (cell(report, &row.id)) } }
                }
            }
        } }
    }
}

fn cell(report: &Report, id: &str) -> Markup {
    html! {
        @match report.check(id) {
            Some(check) => {
                (badge(report, check))
                @if check.verdict == Verdict::Pass && check.gaps().is_some() { " " small.quiet { "in part" } }
            }
            None => span.quiet { "not run" }
        }
        @if report.claimed().contains(id) { " " small.quiet { "claimed" } }
    }
}

fn details(number: usize, name: &str, report: &Report) -> Markup {
    html! {
        section id={ "run-" (number) } {
            h3 { (printable(name)) }
            p { (printable(&report.headline())) }
            (caveats(report))
            (notes(report))
            dl { @for check in report.checks.iter().filter(|check| check.verdict != Verdict::Pass) {
                div { dt { (printable(&check.id)) } dd { (badge(report, check)) " " (printable(&report.remark(check))) } }
            } }
        }
    }
}

/// One result for each check that any run has, in the order of the fullest run and by group.
fn all_checks<'a>(reports: &[&'a Report]) -> Vec<&'a CheckResult> {
    let mut fullest_first = reports.to_vec();
    fullest_first.sort_by_key(|report| Reverse(report.checks.len()));
    let mut all: Vec<&CheckResult> = Vec::new();
    for check in fullest_first.into_iter().flat_map(|report| &report.checks) {
        if all.iter().all(|known| known.id != check.id) {
            let last_of_group = all.iter().rposition(|known| known.group == check.group);
            all.insert(last_of_group.map_or(all.len(), |last| last + 1), check);
        }
    }
    all
}
