//! Events, which `kubectl describe pod` shows.

use k8s_openapi::api::core::v1::{self, EventSource, ObjectReference};
use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;

use crate::pod::Pod;

/// Something to tell a pod's owner.
#[derive(Debug)]
pub struct Event {
    kind: &'static str,
    reason: &'static str,
    message: String,
}

impl Event {
    /// An event of the type `Normal`.
    pub fn normal(reason: &'static str, message: String) -> Self {
        Self { kind: "Normal", reason, message }
    }

    /// An event of the type `Warning`.
    pub fn warning(reason: &'static str, message: String) -> Self {
        Self { kind: "Warning", reason, message }
    }

    /// The API object. `serial` sets its name apart from those of the pod's other events.
    pub(crate) fn about(self, pod: &Pod, program: &str, now: Timestamp, serial: i128) -> v1::Event {
        // Room for the serial within a name's 253 bytes.
        let prefix = format!("{:.230}", pod.name());
        let name = format!("{}.{serial:x}", prefix.trim_end_matches(['-', '.']));
        v1::Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Pod".into()),
                namespace: Some(pod.namespace().into()),
                name: Some(pod.name().into()),
                uid: Some(pod.metadata.uid.clone()),
                ..ObjectReference::default()
            },
            type_: Some(self.kind.into()),
            reason: Some(self.reason.into()),
            message: Some(self.message),
            source: Some(EventSource { component: Some(program.into()), host: None }),
            reporting_component: Some(program.into()),
            first_timestamp: Some(now.into()),
            last_timestamp: Some(now.into()),
            count: Some(1),
            ..v1::Event::default()
        }
    }
}
