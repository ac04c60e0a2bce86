//! A plugin's log. Stdout belongs to the protocol, so lines go to stderr, a file or both.
//!
//! No logging crate is used: a [`Log`] is a value that each call sets up from its own config.

use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::error::OneLine;

/// How much is logged, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Nothing; `panic` in a config.
    Off,
    /// Failures.
    Error,
    /// What was tolerated but should be mended.
    Warning,
    /// What was done; `info` or `verbose` in a config.
    Info,
    /// How it was done.
    Debug,
}

impl Level {
    /// Reads a config's `logLevel`, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name.trim().to_ascii_lowercase().as_str() {
            "panic" => Self::Off,
            "error" => Self::Error,
            "warning" | "warn" => Self::Warning,
            "info" | "verbose" => Self::Info,
            "debug" => Self::Debug,
            _ => return None,
        })
    }
}

/// Writes `<RFC 3339 time> [<level>] <subject>: <text>`. A log that cannot be written never fails a call.
#[derive(Debug)]
pub struct Log {
    level: Level,
    subject: String,
    stderr: bool,
    file: Option<File>,
}

impl Log {
    /// Logs to `file`, whose directory is made if need be, and to stderr if asked or if the file does not open.
    pub fn new(level: Level, subject: impl Display, file: Option<&Path>, stderr: bool) -> Self {
        let mut log = Self { level, subject: subject.to_string(), stderr, file: None };
        if let Some(path) = file.filter(|_| level > Level::Off) {
            let dir = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            match dir
                .and_then(|()| OpenOptions::new().append(true).create(true).mode(0o600).open(path))
            {
                Ok(file) => log.file = Some(file),
                Err(error) => {
                    log.stderr = true;
                    log.error(format_args!("cannot open the log file {}: {error}", path.display()));
                }
            }
        }
        log
    }

    /// A log that drops everything.
    pub fn off() -> Self {
        Self::new(Level::Off, "", None, false)
    }

    /// Logs at [`Level::Error`].
    pub fn error(&self, text: impl Display) {
        self.write(Level::Error, "error", &text);
    }

    /// Logs at [`Level::Warning`].
    pub fn warning(&self, text: impl Display) {
        self.write(Level::Warning, "warning", &text);
    }

    /// Logs at [`Level::Info`].
    pub fn info(&self, text: impl Display) {
        self.write(Level::Info, "info", &text);
    }

    /// Logs at [`Level::Debug`].
    pub fn debug(&self, text: impl Display) {
        self.write(Level::Debug, "debug", &text);
    }

    fn write(&self, level: Level, label: &str, text: &dyn Display) {
        if level > self.level {
            return;
        }
        let text = format!("{}: {text}", self.subject);
        // One write, so that the lines of concurrent calls do not mix.
        let line = format!("{:.3} [{label}] {}\n", jiff::Timestamp::now(), OneLine(&text));
        if let Some(mut file) = self.file.as_ref() {
            let _ = file.write_all(line.as_bytes());
        }
        if self.stderr {
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}
