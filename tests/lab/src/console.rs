//! Telling a hung boot from a slow one, by what the node's console shows.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A sound boot writes a line every few seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);
const SIGNS_OF_A_HANG: [&str; 4] =
    ["Kernel panic", "Possible timer handling issue", "detected stall", "soft lockup"];

/// The console of a node that is booting.
pub(crate) struct Console {
    log: PathBuf,
    length: usize,
    grew: Instant,
}

impl Console {
    pub(crate) fn watch(log: PathBuf) -> Self {
        Self { log, length: 0, grew: Instant::now() }
    }

    /// What shows that the node has hung, if anything does at the time `now`.
    pub(crate) fn hang(&mut self, now: Instant) -> Option<String> {
        let text = read(&self.log);
        let is_sign = |line: &&str| SIGNS_OF_A_HANG.iter().any(|sign| line.contains(sign));
        if let Some(line) = text.lines().find(is_sign) {
            return Some(format!("its console says \"{}\"", line.trim()));
        }
        if text.len() != self.length {
            (self.length, self.grew) = (text.len(), now);
        }
        (now - self.grew > LONGEST_SILENCE)
            .then(|| format!("its console has been silent for {} s", LONGEST_SILENCE.as_secs()))
    }
}

/// A log as plain text; empty if there is none.
pub(crate) fn read(log: &Path) -> String {
    // Firmware and kernel write escape sequences, which would clear the user's screen.
    let is_control = |c: char| c.is_control() && c != '\n';
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).replace(is_control, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_or_a_long_silence_is_a_hang_and_slow_progress_is_not() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut console = Console::watch(log.path().into());
        let start = Instant::now();
        let mut hang_at = |seconds, text: &str| {
            fs::write(log.path(), text).unwrap();
            console.hang(start + Duration::from_secs(seconds))
        };
        assert_eq!(hang_at(60, "one\r\n"), None);
        assert_eq!(hang_at(120, "one\r\ntwo\r\n"), None);
        assert_eq!(hang_at(180, "one\r\ntwo\r\n"), None);
        assert_eq!(hang_at(200, "one\r\ntwo\r\n").unwrap(), "its console has been silent for 75 s");
        assert_eq!(
            hang_at(201, "one\r\nrcu: \tPossible timer handling issue on cpu=1\r\n").unwrap(),
            "its console says \"rcu: Possible timer handling issue on cpu=1\""
        );
    }
}
