//! What the HTML pages share. Each has no script and nothing to fetch, and maud escapes every value.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::model::{CheckResult, Report};
use super::summary::{Standing, printable};

pub(super) fn document(title: &str, body: &Markup) -> String {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (printable(title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (body)
                footer.quiet { "This is evidence for a certification, not a certification." }
            }
        }
    }
    .into_string()
}

/// The class that colours a run's result. Only a pass with no reservation is green.
pub(super) fn tone(report: &Report) -> &'static str {
    match report.standing() {
        Standing::NotPassed => "fail",
        Standing::Passed if report.reservations().is_none() => "pass",
        _ => "partial",
    }
}

pub(super) fn qualifier(report: &Report) -> String {
    let parts: Vec<_> = report.defect().into_iter().chain(report.reservations()).collect();
    if parts.is_empty() { "overall".into() } else { printable(&parts.join("; ")) }
}

pub(super) fn caveats(report: &Report) -> Markup {
    let caveats = report.caveats();
    html! {
        @if !caveats.is_empty() {
            div.notice { @for (label, text) in caveats { p { b { (label) ": " } (printable(&text)) } } }
        }
    }
}

pub(super) fn notes(report: &Report) -> Markup {
    html! { @for note in &report.notes { p.remark { (printable(note)) } } }
}

pub(super) fn badge(report: &Report, check: &CheckResult) -> Markup {
    html! {
        span class={ "badge " (check.verdict) } { (check.verdict) }
        @if report.waiver_of(check).is_some() { " " span.badge.partial { "waived" } }
    }
}
