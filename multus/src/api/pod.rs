//! The pod that a sandbox belongs to.

use std::collections::BTreeMap;

use ferrule_cni::{Args, Code, Error};
use ferrule_json::Object;
use kube::api::PostParams;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{Api, Backoff, Reply, undecodable};
use crate::Result;
use crate::selection::check_object_name;

/// A pod as the API server sent it.
///
/// Writing an annotation means sending the whole status back. It is kept as text, since a typed
/// struct would drop, and so erase, the fields that a newer Kubernetes has added.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pod {
    api_version: String,
    kind: String,
    pub(crate) metadata: Metadata,
    spec: Box<RawValue>,
    status: Box<RawValue>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Metadata {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) uid: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    /// Often half of the object, and the server ignores it in a write to the status.
    #[serde(rename = "managedFields", default, skip_serializing)]
    _managed_fields: serde::de::IgnoredAny,
    #[serde(flatten)]
    other: Object,
}

impl Pod {
    /// Reads the pod that `CNI_ARGS` names, and refuses another that has taken its name.
    pub(crate) async fn of_sandbox(api: &Api, args: &Args, deadline: Instant) -> Result<Self> {
        let arg = |key| {
            let name = args.get(key).ok_or_else(|| format!("{key} is missing"));
            name.and_then(|name| {
                check_object_name(key, name).map(|()| name).map_err(|error| error.to_string())
            })
            .map_err(|cause| Error::new(Code::INVALID_ENVIRONMENT, cause).context("CNI_ARGS"))
        };
        Self::read(
            api,
            arg("K8S_POD_NAMESPACE")?,
            arg("K8S_POD_NAME")?,
            args.get("K8S_POD_UID"),
            deadline,
        )
        .await
    }

    async fn read(
        api: &Api,
        namespace: &str,
        name: &str,
        uid: Option<&str>,
        deadline: Instant,
    ) -> Result<Self> {
        let pod = api.get::<Self>(&collection(namespace), name, deadline).await;
        let pod = pod.map_err(|error| error.context("cannot read the pod"))?;
        let pod = pod.ok_or_else(|| {
            Error::new(Code::UNKNOWN_CONTAINER, "pod not found; it has been deleted")
        })?;
        match uid {
            Some(uid) if uid != pod.metadata.uid && uid != pod.uid_on_node() => {
                let found = &pod.metadata.uid;
                let message = format_args!(
                    "expected pod UID {uid:?} but got {found:?}; the pod has been replaced"
                );
                Err(Error::new(Code::UNKNOWN_CONTAINER, message))
            }
            _ => Ok(pod),
        }
    }

    /// The UID that the kubelet knows. The API object of a static pod is a mirror with one of its own.
    pub(crate) fn uid_on_node(&self) -> &str {
        self.annotation("kubernetes.io/config.mirror").unwrap_or(&self.metadata.uid)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// Whether a container has a limit on the resource, as one that requests an extended resource must.
    pub(crate) fn requests(&self, resource: &str) -> Result<bool> {
        let spec: serde_json::Value = serde_json::from_str(self.spec.get()).map_err(undecodable)?;
        let mut containers = spec["containers"].as_array().into_iter().flatten();
        Ok(containers.any(|container| {
            container["resources"]["limits"][resource].as_str().is_some_and(|n| n != "0")
        }))
    }

    /// Sets an annotation by an update of `pods/status`, since upstream's ClusterRole has no `patch`.
    /// The first attempt uses the pod as it was read, which saves a round trip if nothing has changed.
    pub(crate) async fn annotate(&self, api: &Api, key: &str, value: &str) -> Result<()> {
        let Metadata { name, namespace, .. } = &self.metadata;
        let deadline = api.deadline();
        let pods = kube::core::Request::new(collection(namespace));
        let (mut pod, mut backoff, mut is_first) = (self.clone(), Backoff::until(deadline), true);
        loop {
            pod.metadata.annotations.insert(key.to_owned(), value.to_owned());
            let body = serde_json::to_vec(&pod).map_err(undecodable)?;
            let update = pods.replace_subresource("status", name, &PostParams::default(), body);
            let cause = match api.send(update, deadline).await? {
                Reply::Done(_) => return Ok(()),
                Reply::Conflict => "another writer keeps changing the pod",
                Reply::NotFound => "the API server has the pod, but answers 404 for its status",
            };
            // One conflict is routine: the kubelet writes the status while the delegates run.
            if !std::mem::take(&mut is_first) && !backoff.pause().await {
                return Err(Error::new(Code::TRY_AGAIN, cause));
            }
            pod = Self::read(api, namespace, name, Some(self.uid_on_node()), deadline).await?;
        }
    }
}

fn collection(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}
