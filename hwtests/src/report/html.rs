//! The page of one run.

use maud::{Markup, html};

use super::model::{CheckResult, Report, Verdict};
use super::page::{badge, caveats, document, notes, qualifier, tone};
use super::plot;
use super::summary::{is_capture, printable};

/// Rig rows beyond these go to the end of the page.
const MAIN_RIG_ROWS: usize = 14;
const FACTS: [&str; 3] = ["Accepted", "Read back", "Enforced"];

pub(super) fn page(report: &Report) -> String {
    let rows = report.rig.rows();
    let (main, more) = rows.split_at(MAIN_RIG_ROWS);
    let body = html! {
        header {
            p.kicker { "SR-IOV validation report" }
            h1 { (printable(&report.rig.card)) }
            p.quiet {
                (printable(&report.started)) " · " (format!("{:.0} s", report.seconds))
                " · hwtests " (printable(&report.suite))
            }
        }
        (result(report))
        @if !report.notes.is_empty() { h2 { "The lab's notes" } (notes(report)) }
        h2 { "Rig" }
        dl.columns { @for (label, value) in main { (entry(label, value)) } }
        (features(report))
        @if let Some(plot) = plot::attach_times(report) {
            figure {
                h2 { "Attach times" }
                p.quiet { "Each dot is one ADD, from the plugin's start to its exit. The bar is the median." }
                div.scroll { (plot) }
            }
        }
        @if let Some(plot) = plot::throughput(report) {
            figure {
                h2 { "Throughput" }
                p.quiet { "One UDP stream of iperf3, out of the pod and into it. The processors may limit it before the card does." }
                div.scroll { (plot) }
            }
        }
        h2 { "Evidence" }
        @for (number, check) in report.checks.iter().enumerate() { (evidence(report, number, check)) }
        h2 { "Server, programs and options" }
        dl {
            @for (label, value) in more { (entry(label, value)) }
            @for (option, value) in &report.options { (entry(option, value)) }
        }
    };
    document(&format!("SR-IOV validation: {}", report.rig.card), &body)
}

fn result(report: &Report) -> Markup {
    html! {
        div.tally {
            div class={ "result " (tone(report)) } { b { (report.standing().word()) } (qualifier(report)) }
            @for verdict in Verdict::ALL {
                @let count = report.count(verdict);
                div class=[(count > 0).then_some(verdict)] { b { (count) } (verdict) }
            }
        }
        (caveats(report))
    }
}

fn entry(label: &str, value: &str) -> Markup {
    html! { div { dt { (printable(label)) } dd { (printable(value)) } } }
}

fn features(report: &Report) -> Markup {
    let numbered: Vec<_> = report.checks.iter().enumerate().collect();
    html! {
        h2 { "Feature matrix" }
        table.features {
            thead { tr {
                th { "Check" } th { "Verdict" }
                @for fact in FACTS { th.fact { (fact) } } th {}
            } }
            @for group in numbered.chunk_by(|(_, a), (_, b)| a.group == b.group) {
                tbody {
                    tr.group { th colspan="6" { (printable(&group[0].1.group)) } }
                    @for (number, check) in group {
                        tr {
                            td.name { a href={ "#check-" (number) } { (printable(&check.id)) } }
                            td.name { (badge(report, check)) }
                            @for (fact, word) in FACTS.iter().zip(check.fact_words()) {
                                td class={ "fact " (word) } data-fact=(fact) { (word) }
                            }
                            @let remark = report.remark(check);
                            @if remark.is_empty() {
                                td.quiet { (printable(&check.proves)) }
                            } @else {
                                td { (printable(&remark)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn evidence(report: &Report, number: usize, check: &CheckResult) -> Markup {
    html! {
        section id={ "check-" (number) } {
            h3 { (printable(&check.id)) " " (badge(report, check)) }
            p.quiet {
                (printable(&check.proves)) " · " (format!("{:.1} s", check.seconds))
                @if check.claimed { " · claimed by the vendor" }
            }
            @if !check.reason.is_empty() { p { (printable(&report.remark(check))) } }
            table.findings {
                @for finding in &check.evidence {
                    tr {
                        td class=(finding.outcome) { (finding.outcome) }
                        td.quiet { (finding.stage) }
                        td { (printable(&finding.claim)) }
                        td { (printable(&finding.observed)) }
                    }
                }
            }
            @if !check.calls.is_empty() {
                details {
                    summary.quiet { "CNI calls" }
                    pre { @for call in &check.calls {
                        (printable(&format!("{} {:.0} ms {}", call.verb, call.ms, call.config))) "\n"
                        @if let Some(error) = &call.error { "  failed: " (printable(error)) "\n" }
                    } }
                }
            }
            @if !check.kernel_log.is_empty() {
                details {
                    summary.quiet { "Kernel log" }
                    pre { @for line in &check.kernel_log { (printable(&line.text)) "\n" } }
                }
            }
            p.captures { @for path in &check.captures {
                @if is_capture(path) { a href=(path) { (path) } } @else { (printable(path)) } " "
            } }
        }
    }
}
