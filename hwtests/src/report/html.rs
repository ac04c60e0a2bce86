//! One page with no script and nothing to fetch. maud escapes every value that goes into it.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::model::{CheckResult, Report, Verdict};
use super::plot;
use super::summary::{Standing, printable};

/// Rig rows beyond these are folded away.
const MAIN_RIG_ROWS: usize = 12;

pub(super) fn page(report: &Report) -> String {
    let card = printable(&report.rig.card);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "SR-IOV validation: " (card) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.kicker { "SR-IOV validation report" }
                    h1 { (card) }
                    p.quiet {
                        (printable(&report.started)) " · " (format!("{:.0} s", report.seconds))
                        " · hwtests " (printable(&report.suite))
                    }
                }
                (result(report))
                (rig(report))
                (matrix(report))
                @if let Some(plot) = plot::attach_times(report) {
                    h2 { "Attach times" }
                    p.quiet { "Each dot is one ADD, from the plugin's start to its exit. The bar is the median." }
                    (plot)
                }
                h2 { "Evidence" }
                @for (number, check) in report.checks.iter().enumerate() { (evidence(number, check)) }
                footer.quiet { "This is evidence for a certification, not a certification. Its source is report.json." }
            }
        }
    }
    .into_string()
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

/// The class that colours a run's result. Only a pass with no reservation is green.
fn tone(report: &Report) -> &'static str {
    match report.standing() {
        Standing::NotPassed => "fail",
        Standing::Passed if report.reservations().is_none() => "pass",
        _ => "partial",
    }
}

fn qualifier(report: &Report) -> String {
    let parts: Vec<_> = report.defect().into_iter().chain(report.reservations()).collect();
    if parts.is_empty() { "overall".into() } else { printable(&parts.join("; ")) }
}

fn caveats(report: &Report) -> Markup {
    let caveats = report.caveats();
    html! {
        @if !caveats.is_empty() {
            div.notice { @for (label, text) in caveats { p { b { (label) ": " } (printable(&text)) } } }
        }
    }
}

fn rig(report: &Report) -> Markup {
    let rows = report.rig.rows();
    let (main, more) = rows.split_at(MAIN_RIG_ROWS);
    let entry = |label: &str, value: &str| {
        html! { div { dt { (printable(label)) } dd { (printable(value)) } } }
    };
    html! {
        h2 { "Rig" }
        dl.columns { @for (label, value) in main { (entry(label, value)) } }
        details {
            summary.quiet { "Server, programs and options" }
            dl {
                @for (label, value) in more { (entry(label, value)) }
                @for (option, value) in &report.options { (entry(option, value)) }
            }
        }
    }
}

fn matrix(report: &Report) -> Markup {
    let numbered: Vec<_> = report.checks.iter().enumerate().collect();
    html! {
        h2 { "Feature matrix" }
        table {
            thead { tr {
                th { "Check" } th { "Verdict" }
                th.fact { "Accepted" } th.fact { "Read back" } th.fact { "Enforced" } th {}
            } }
            @for group in numbered.chunk_by(|(_, a), (_, b)| a.group == b.group) {
                tbody {
                    tr.group { th colspan="6" { (printable(&group[0].1.group)) } }
                    @for (number, check) in group {
                        tr {
                            td.name { a href={ "#check-" (number) } { (printable(&check.id)) } }
                            td { (badge(check.verdict)) }
                            @for word in check.fact_words() { td class={ "fact " (word) } { (word) } }
                            @let remark = check.remark();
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

fn evidence(number: usize, check: &CheckResult) -> Markup {
    html! {
        section id={ "check-" (number) } {
            h3 { (printable(&check.id)) " " (badge(check.verdict)) }
            p.quiet {
                (printable(&check.proves)) " · " (format!("{:.1} s", check.seconds))
                @if check.claimed { " · claimed by the vendor" }
            }
            @if !check.reason.is_empty() { p { (printable(&check.reason)) } }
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

fn badge(verdict: Verdict) -> Markup {
    html! { span class={ "badge " (verdict) } { (verdict) } }
}

/// A report may come from anyone, so only a file in its own `pcap` folder becomes a link.
fn is_capture(path: &str) -> bool {
    let name = path.strip_prefix("pcap/").filter(|name| name.ends_with(".pcap"));
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)))
}
