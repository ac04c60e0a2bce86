//! Two views of a pod: whole, to write it back, and in brief, to list a cluster's.
//!
//! Writing an annotation means sending the whole status back. It is kept as text, since a typed
//! struct would drop, and so erase, the fields that a newer Kubernetes has added.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Result;

/// A pod as the API server sent it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pod {
    api_version: String,
    kind: String,
    pub(crate) metadata: Metadata,
    pub(crate) spec: Box<RawValue>,
    pub(crate) status: Box<RawValue>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Metadata {
    name: String,
    namespace: String,
    pub(crate) uid: String,
    #[serde(default)]
    pub(crate) annotations: BTreeMap<String, String>,
    /// Often half of the object, and the server ignores it in a write to the status.
    #[serde(rename = "managedFields", default, skip_serializing)]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    other: ferrule_json::Object,
}

impl Pod {
    /// Its namespace.
    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The UID that the kubelet knows.
    pub fn uid_on_node(&self) -> &str {
        uid_on_node(&self.metadata.annotations, &self.metadata.uid)
    }

    /// One of its annotations.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// Whether a container has a limit on the resource, as one that requests an extended resource must.
    pub fn requests(&self, resource: &str) -> Result<bool> {
        let spec: Value = serde_json::from_str(self.spec.get())?;
        let mut containers = spec["containers"].as_array().into_iter().flatten();
        Ok(containers.any(|container| {
            container["resources"]["limits"][resource].as_str().is_some_and(|n| n != "0")
        }))
    }

    /// The node that it is scheduled to.
    pub fn node(&self) -> Result<String> {
        Ok(serde_json::from_str::<Spec>(self.spec.get())?.node_name)
    }
}

/// The API object of a static pod is a mirror, with a UID of its own.
fn uid_on_node<'a>(annotations: &'a BTreeMap<String, String>, uid: &'a str) -> &'a str {
    annotations.get("kubernetes.io/config.mirror").map_or(uid, String::as_str)
}

/// The little that is kept of each pod in a list. It displays as `namespace/name`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PodSummary {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The UID that the kubelet knows.
    pub uid: String,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// Empty until it is scheduled.
    pub node: String,
    /// Whether it shares the node's network, and so has no sandbox to attach.
    pub host_network: bool,
    /// Whether it runs and is not being deleted. One that is stays `Running` for a while after its
    /// networks are gone.
    pub is_running: bool,
    /// Whether it is being deleted, or its containers have ended for good.
    pub is_ending: bool,
    /// Its addresses on the cluster network.
    pub addresses: Vec<IpAddr>,
}

/// Only what a summary has. kube's metadata would hold each pod's `managedFields` as a tree.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodObject {
    metadata: BriefMetadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BriefMetadata {
    uid: String,
    namespace: String,
    name: String,
    annotations: BTreeMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    host_network: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIPs")]
    addresses: Vec<Address>,
}

#[derive(Debug, Clone, Deserialize)]
struct Address {
    ip: IpAddr,
}

impl From<PodObject> for PodSummary {
    fn from(PodObject { metadata, spec, status }: PodObject) -> Self {
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: uid_on_node(&metadata.annotations, &metadata.uid).into(),
            annotations: metadata.annotations,
            node: spec.node_name,
            host_network: spec.host_network,
            is_running: status.phase == "Running" && metadata.deletion_timestamp.is_none(),
            is_ending: matches!(status.phase.as_str(), "Succeeded" | "Failed")
                || metadata.deletion_timestamp.is_some(),
            addresses: status.addresses.iter().map(|address| address.ip).collect(),
        }
    }
}

impl fmt::Display for PodSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
