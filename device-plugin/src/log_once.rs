//! Keeps a failure that is being retried from filling the log.

use std::fmt::Display;

use ferrule_cni::log::Log;

/// Logs a failure once, and again only when its text changes or after a success.
#[derive(Default)]
pub(crate) struct LogOnce(Option<String>);

impl LogOnce {
    pub(crate) fn error(&mut self, log: &Log, text: impl Display) {
        let text = format!("{text:#}");
        if self.0.as_ref() != Some(&text) {
            log.error(&text);
            self.0 = Some(text);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0 = None;
    }

    pub(crate) fn check<T>(&mut self, log: &Log, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.error(log, error)).inspect(|_| self.clear()).ok()
    }
}
