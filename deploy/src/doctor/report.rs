//! Each check's findings, and how they are printed.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use ferrule_cni::printable;
use serde::{Deserialize, Serialize};

use crate::all_nodes::{Answers, Silent};
pub(super) use crate::finding::Finding;
use crate::finding::{Level, exit_code};
use crate::output::{Format, print, print_json};

/// What one check found; an error means that it could not look.
pub(super) type Findings = Result<Vec<Finding>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Row {
    /// Only with `--all-nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    check: String,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Default)]
pub(super) struct Report(Vec<Row>);

impl Report {
    /// A node that is silent is a problem.
    pub(super) fn of_nodes(Answers { answered, silent }: Answers<Vec<Row>>) -> Self {
        let mut all = Vec::new();
        for (node, rows) in answered {
            all.extend(rows.into_iter().map(|row| Row { node: Some(node.clone()), ..row }));
        }
        for Silent { node, error } in silent {
            let finding =
                Finding::problem(error, "see whether the node is up, and Ferrule's pod on it runs");
            all.push(Row { node: Some(node), check: "answer".into(), finding });
        }
        Self(all)
    }

    pub(super) fn add(&mut self, check: &'static str, findings: Findings) {
        let mut findings = findings.unwrap_or_else(|error| {
            let fix = "run this as root on the node, with the flags for its folders";
            vec![Finding::problem(format_args!("cannot check: {error:#}"), fix)]
        });
        if findings.is_empty() {
            findings.push(Finding::new(Level::Ok, "", ""));
        }
        self.0.extend(findings.into_iter().map(|finding| Row {
            node: None,
            check: check.into(),
            finding,
        }));
    }

    pub(super) fn skip(&mut self, check: &'static str, error: &anyhow::Error) {
        let message = format!("cannot read the cluster: {error}");
        let fix = "mend the token, or give a --kubeconfig that may list pods and their networks";
        self.add(check, Ok(vec![Finding::new(Level::Skipped, message, fix)]));
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        exit_code(self.0.iter().map(|row| &row.finding))
    }

    pub(super) fn print(&self, format: Format) -> Result<()> {
        if format == Format::Json {
            return Ok(print_json(&self.0)?);
        }
        if self.0.iter().any(|row| row.node.is_some()) {
            return self.print_by_finding();
        }
        self.0.iter().try_for_each(|row| print_row(row, ""))
    }

    /// Many nodes have the same finding, and one about the cluster comes from all of them.
    fn print_by_finding(&self) -> Result<()> {
        let (mut found, mut is_well) = (BTreeMap::new(), BTreeMap::new());
        for row @ Row { node, check, finding } in &self.0 {
            let node = node.as_deref().unwrap_or_default();
            *is_well.entry(node).or_insert(true) &= finding.level == Level::Ok;
            if finding.level != Level::Ok {
                found.entry((check, &finding.message)).or_insert((row, Vec::new())).1.push(node);
            }
        }
        found.into_values().try_for_each(|(row, nodes)| print_row(row, &nodes.join(", ")))?;
        let well = is_well.values().filter(|is_well| **is_well).count();
        Ok(print(&format!("{well} of {} nodes have no finding.", is_well.len()))?)
    }
}

fn print_row(Row { check, finding, .. }: &Row, nodes: &str) -> Result<()> {
    let (level, Finding { message, fix, .. }) = (finding.word(), finding);
    print(printable(&format!("{level:9} {check:11} {message}")).trim_end())?;
    for (label, text) in
        [("on", nodes), ("fix", fix)].into_iter().filter(|(_, text)| !text.is_empty())
    {
        print(&format!("{:21} {label}: {}", "", printable(text)))?;
    }
    Ok(())
}
