//! Events on the pod, which are what its owner sees of us.

use std::time::Duration;

use ferrule_cni::log::Log;
use futures_util::future::join_all;
use kube::api::PostParams;
use serde_json::json;
use tokio::time::Instant;

use super::{Api, Pod};

/// An event is not worth holding a pod up for longer.
const TIMEOUT: Duration = Duration::from_secs(5);
/// An annotation could otherwise cause thousands.
const MAX_WARNINGS: usize = 8;

/// Events that wait to be sent together.
#[derive(Default)]
pub(crate) struct Events {
    added: Vec<String>,
    warnings: Vec<(&'static str, String)>,
}

impl Events {
    pub(crate) fn added_interface(&mut self, message: String) {
        self.added.push(message);
    }

    pub(crate) fn warn(&mut self, reason: &'static str, message: impl ToString) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push((reason, message.to_string()));
        }
    }

    /// Sends them all and empties the list. A failure is only logged.
    pub(crate) async fn send(&mut self, target: Option<(&Api, &Pod)>, log: &Log) {
        let Self { added, warnings } = std::mem::take(self);
        warnings.iter().for_each(|(_, message)| log.warning(message));
        let Some((api, Pod { metadata: pod, .. })) = target else { return };
        let (now, deadline) =
            (jiff::Timestamp::now(), api.deadline().min(Instant::now() + TIMEOUT));
        let collection =
            kube::core::Request::new(format!("/api/v1/namespaces/{}/events", pod.namespace));
        // Room for the suffix within a name's 253 bytes.
        let prefix = format!("{:.230}", pod.name);
        let added = added.into_iter().map(|message| ("Normal", "AddedInterface", message));
        let all =
            added.chain(warnings.into_iter().map(|(reason, message)| ("Warning", reason, message)));
        let requests = all.zip(now.as_nanosecond()..).map(|((kind, reason, message), serial)| {
            let event = json!({
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {"name": format!("{}.{serial:x}", prefix.trim_end_matches(['-', '.']))},
                "involvedObject":
                    {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
                "type": kind,
                "reason": reason,
                "message": message,
                "source": {"component": "multus"},
                "reportingComponent": "multus",
                "firstTimestamp": format!("{now:.0}"),
                "lastTimestamp": format!("{now:.0}"),
                "count": 1,
            });
            api.send(collection.create(&PostParams::default(), event.to_string().into_bytes()), deadline)
        });
        if let Some(error) = join_all(requests).await.into_iter().find_map(Result::err) {
            log.warning(format_args!("cannot record an event: {error}"));
        }
    }
}
