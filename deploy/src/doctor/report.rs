//! Each check's findings, and how they are printed.

use std::process::ExitCode;

use anyhow::Result;
use ferrule_cni::printable;
use serde::Serialize;

pub(super) use crate::finding::Finding;
use crate::finding::{Level, exit_code};
use crate::output::{Format, print, print_json};

/// What one check found; an error means that it could not look.
pub(super) type Findings = Result<Vec<Finding>>;

#[derive(Serialize)]
struct Row {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Default)]
pub(super) struct Report(Vec<Row>);

impl Report {
    pub(super) fn add(&mut self, check: &'static str, findings: Findings) {
        let mut findings = findings.unwrap_or_else(|error| {
            let fix = "run this as root on the node, with the flags for its folders";
            vec![Finding::problem(format_args!("cannot check: {error:#}"), fix)]
        });
        if findings.is_empty() {
            findings.push(Finding::new(Level::Ok, "", ""));
        }
        self.0.extend(findings.into_iter().map(|finding| Row { check, finding }));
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
        for Row { check, finding } in &self.0 {
            let (level, Finding { message, fix, .. }) = (finding.word(), finding);
            print(format!("{level:9} {check:11} {}", printable(message)).trim_end())?;
            if !fix.is_empty() {
                print(&format!("{:21} fix: {}", "", printable(fix)))?;
            }
        }
        Ok(())
    }
}
