//! Findings, and how they are printed.

use std::fmt::Display;

use anyhow::Result;
use serde::Serialize;

use crate::output::{Format, print, printable};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Repaired,
    Skipped,
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    check: &'static str,
    level: Level,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    fix: String,
}

/// What one check found; an error means that it could not look.
pub(super) type Findings = Result<Vec<Finding>>;

impl Finding {
    /// Pods fail, or will.
    pub(super) fn problem(message: impl Display, fix: impl Display) -> Self {
        Self::new(Level::Problem, message, fix)
    }

    /// It may be intended.
    pub(super) fn warning(message: impl Display, fix: impl Display) -> Self {
        Self::new(Level::Warning, message, fix)
    }

    pub(super) fn repaired(message: impl Display) -> Self {
        Self::new(Level::Repaired, message, "")
    }

    fn new(level: Level, message: impl Display, fix: impl Display) -> Self {
        Self { check: "", level, message: message.to_string(), fix: fix.to_string() }
    }
}

#[derive(Default)]
pub(super) struct Report(Vec<Finding>);

impl Report {
    pub(super) fn add(&mut self, check: &'static str, findings: Findings) {
        let mut findings = findings.unwrap_or_else(|error| {
            let fix = "run this as root on the node, with the flags for its folders";
            vec![Finding::problem(format_args!("cannot check: {error:#}"), fix)]
        });
        if findings.is_empty() {
            findings.push(Finding::new(Level::Ok, "", ""));
        }
        self.0.extend(findings.into_iter().map(|finding| Finding { check, ..finding }));
    }

    pub(super) fn skip(&mut self, check: &'static str, error: &anyhow::Error) {
        let message = format!("cannot read the cluster: {error}");
        let fix = "mend the token, or give a --kubeconfig that may list pods and their networks";
        self.add(check, Ok(vec![Finding::new(Level::Skipped, message, fix)]));
    }

    pub(super) fn has_problem(&self) -> bool {
        self.0.iter().any(|finding| finding.level == Level::Problem)
    }

    pub(super) fn print(&self, format: Format) -> Result<()> {
        if format == Format::Json {
            return Ok(print(&serde_json::to_string_pretty(&self.0)?)?);
        }
        for Finding { check, level, message, fix } in &self.0 {
            let level = format!("{level:?}").to_lowercase();
            print(format!("{level:9} {check:11} {}", printable(message)).trim_end())?;
            if !fix.is_empty() {
                print(&format!("{:21} fix: {}", "", printable(fix)))?;
            }
        }
        Ok(())
    }
}
