//! A plugin's log. Stdout belongs to the protocol, so lines go to stderr, a file or both.
//!
//! No logging crate is used: a [`Log`] is a value that each call sets up from its own config.

use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use crate::rotation::Rotation;
use crate::text::one_line;

/// Marks the lines of [`Log::config_warning`].
const CONFIG_LABEL: &str = "[warning] [config]";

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
    /// Opened for each line, since this or another process may have rotated it.
    file: Option<PathBuf>,
    rotation: Rotation,
}

impl Log {
    /// Logs to `file`, whose directory is made if need be, and to stderr if asked or if the file does not open.
    pub fn new(level: Level, subject: impl Display, file: Option<&Path>, stderr: bool) -> Self {
        let (subject, rotation) = (subject.to_string(), Rotation::default());
        let mut log = Self { level, subject, stderr, file: None, rotation };
        if let Some(path) = file.filter(|_| level > Level::Off) {
            match path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| open(path)) {
                Ok(_) => log.file = Some(path.into()),
                Err(error) => {
                    log.stderr = true;
                    log.error(format_args!("cannot open the log file {}: {error}", path.display()));
                }
            }
        }
        log
    }

    /// Rotates the file in this way. By default it is set aside at 100 MiB, and five are kept.
    #[must_use]
    pub fn with_rotation(self, rotation: Rotation) -> Self {
        Self { rotation, ..self }
    }

    /// A log that drops everything.
    pub fn off() -> Self {
        Self::new(Level::Off, "", None, false)
    }

    /// Logs at [`Level::Error`].
    pub fn error(&self, text: impl Display) {
        self.write(Level::Error, "[error]", &text);
    }

    /// Logs at [`Level::Warning`].
    pub fn warning(&self, text: impl Display) {
        self.write(Level::Warning, "[warning]", &text);
    }

    /// Warns of a mistake in the network's config. Whatever the log's settings, the line also goes
    /// to stderr, from where multus takes it to the pod's events.
    pub fn config_warning(&self, text: impl Display) {
        let line = self.line(CONFIG_LABEL, &text);
        let _ = io::stderr().write_all(line.as_bytes());
        if self.level >= Level::Warning {
            self.append(&line);
        }
    }

    /// Logs at [`Level::Info`].
    pub fn info(&self, text: impl Display) {
        self.write(Level::Info, "[info]", &text);
    }

    /// Logs at [`Level::Debug`].
    pub fn debug(&self, text: impl Display) {
        self.write(Level::Debug, "[debug]", &text);
    }

    fn write(&self, level: Level, label: &str, text: &dyn Display) {
        if level > self.level {
            return;
        }
        let line = self.line(label, text);
        self.append(&line);
        if self.stderr {
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }

    /// It is written at once, so that the lines of concurrent calls do not mix.
    fn line(&self, label: &str, text: &dyn Display) -> String {
        let text = one_line(&format!("{}: {text}", self.subject));
        format!("{:.3} {label} {text}\n", jiff::Timestamp::now())
    }

    fn append(&self, line: &str) {
        let Some(path) = &self.file else { return };
        if let Err(error) = self.rotation.rotate(path) {
            let text = format_args!("cannot rotate {}: {error}", path.display());
            let _ = io::stderr().write_all(self.line("[warning]", &text).as_bytes());
        }
        let _ = open(path).and_then(|mut file| file.write_all(line.as_bytes()));
    }
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

/// The texts of the [`Log::config_warning`]s in a plugin's stderr.
pub(crate) fn config_warnings(stderr: &str) -> impl Iterator<Item = &str> {
    stderr.lines().filter_map(|line| {
        let (_time, rest) = line.split_once(' ')?;
        let (_subject, text) = rest.strip_prefix(CONFIG_LABEL)?.split_once(": ")?;
        Some(text)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_stays_open_is_rotated_too() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("sriov.log");
        let log = Log::new(Level::Info, "s", Some(&path), false);
        open(&path).unwrap().set_len(100 << 20).unwrap();
        log.info("after");
        assert!(std::fs::read_to_string(&path).unwrap().ends_with("[info] s: after\n"));
        assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    }
}
