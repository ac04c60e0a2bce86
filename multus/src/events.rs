//! Events on the pod, which are what its owner sees of us.

use ferrule_cni::log::Log;
use ferrule_cni::{Error, printable};
use ferrule_k8s::Event;

use crate::pod::Pod;

/// An annotation could otherwise cause thousands.
const MAX_WARNINGS: usize = 8;

/// Events that wait to be sent together.
#[derive(Default)]
pub(crate) struct Events {
    normal: Vec<Event>,
    warnings: Vec<(&'static str, String)>,
}

impl Events {
    pub(crate) fn added_interface(&mut self, message: String) {
        self.normal.push(Event::normal("AddedInterface", message));
    }

    pub(crate) fn removed_interface(&mut self, message: String) {
        self.normal.push(Event::normal("RemovedInterface", message));
    }

    /// The outcome of a change to a running pod, which no runtime reports. It is never left out.
    pub(crate) fn failure(&mut self, reason: &'static str, error: &Error) {
        self.warnings.push((reason, printable(&error.to_string())));
    }

    pub(crate) fn warn(&mut self, reason: &'static str, message: impl ToString) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push((reason, printable(&message.to_string())));
        }
    }

    /// Logs the warnings, sends everything and empties the list. A failure is only logged.
    pub(crate) async fn send(&mut self, pod: Option<&Pod>, log: &Log) {
        let Self { normal: mut all, warnings } = std::mem::take(self);
        for (reason, message) in warnings {
            log.warning(&message);
            all.push(Event::warning(reason, message));
        }
        if let Some(pod) = pod
            && let Err(error) = pod.record(all).await
        {
            log.warning(format_args!("cannot record an event: {error}"));
        }
    }
}
