//! One thing that `doctor` or `validate` has found.

use std::fmt::Display;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

/// A message may quote a tenant's text of any length.
const MAX_CHARS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Ok,
    Repaired,
    Skipped,
    Warning,
    Problem,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub level: Level,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fix: String,
}

impl Finding {
    /// Pods fail, or will.
    pub(crate) fn problem(message: impl Display, fix: impl Display) -> Self {
        Self::new(Level::Problem, message, fix)
    }

    /// It may be intended.
    pub(crate) fn warning(message: impl Display, fix: impl Display) -> Self {
        Self::new(Level::Warning, message, fix)
    }

    pub(crate) fn repaired(message: impl Display) -> Self {
        Self::new(Level::Repaired, message, "")
    }

    pub(crate) fn new(level: Level, message: impl Display, fix: impl Display) -> Self {
        let [message, fix] =
            [message.to_string(), fix.to_string()].map(|text| format!("{text:.MAX_CHARS$}"));
        Self { level, message, fix }
    }

    /// Puts `subject: ` before the message.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// The level as it is printed.
    pub(crate) fn word(&self) -> String {
        format!("{:?}", self.level).to_lowercase()
    }
}

/// A problem fails the command. Warnings alone do not.
pub(crate) fn exit_code<'a>(mut findings: impl Iterator<Item = &'a Finding>) -> ExitCode {
    if findings.any(|it| it.level == Level::Problem) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
