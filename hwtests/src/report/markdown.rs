//! A summary to paste into an issue or a mail.

use super::model::Report;
use super::summary::printable;

pub(super) fn summary(report: &Report) -> String {
    let mut lines = vec![
        format!("# SR-IOV validation: {}\n", escape(&report.rig.card)),
        format!("**{}**\n", escape(&report.headline())),
    ];
    let caveats = report.caveats().into_iter();
    lines.extend(caveats.map(|(label, text)| format!("**{label}:** {}\n", escape(&text))));
    lines.extend(report.notes.iter().map(|note| format!("**Note:** {}\n", escape(note))));
    lines.extend([
        format!("Run at {} with hwtests {}.\n", escape(&report.started), escape(&report.suite)),
        "| Rig | |\n|---|---|".into(),
    ]);
    let rig = report.rig.rows().into_iter();
    lines.extend(rig.map(|(label, value)| format!("| {label} | {} |", escape(&value))));
    lines.push("\n| Check | Verdict | Accepted | Read back | Enforced | Reason |".into());
    lines.push("|---|---|---|---|---|---|".into());
    lines.extend(report.checks.iter().map(|check| {
        let (id, facts) = (escape(&check.id), check.fact_words().join(" | "));
        format!("| {id} | {} | {facts} | {} |", check.verdict, escape(&report.remark(check)))
    }));
    lines.join("\n") + "\n"
}

/// Keeps text from ending its cell or becoming markup. It is never at the start of a line.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        if "\\`*_[]<>|&~#!$@".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
