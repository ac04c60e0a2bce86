//! The few Kubernetes requests that `doctor` and `uninstall` make.
//!
//! Objects are read into structs of just the fields in use, which keeps the binary and a large
//! cluster's list of pods small.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::api::{DeleteParams, GetParams, ListParams, PostParams};
use kube::config::Kubeconfig;
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const REQUEST_LIMIT: Duration = Duration::from_secs(20);
/// Objects in one reply.
const PAGE: u32 = 100;

pub(crate) const PODS: &str = "/api/v1/pods";
pub(crate) const DEFINITIONS: &str = "/apis/k8s.cni.cncf.io/v1/network-attachment-definitions";

pub(crate) struct Api(kube::Client);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub annotations: BTreeMap<String, String>,
    pub deletion_timestamp: Option<String>,
}

impl std::fmt::Display for Metadata {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub node_name: String,
    pub host_network: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodStatus {
    pub phase: String,
    #[serde(rename = "podIPs")]
    pub addresses: Vec<PodAddress>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct PodAddress {
    pub ip: IpAddr,
}

/// A NetworkAttachmentDefinition.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Definition {
    pub metadata: Metadata,
    pub spec: DefinitionSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct DefinitionSpec {
    pub config: String,
}

impl Api {
    pub(crate) fn from_kubeconfig(path: &Path) -> Result<Self> {
        // A YAML error goes on to quote the file, and with it the token.
        let file = Kubeconfig::read_from(path)
            .map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()));
        let connect = |file: Kubeconfig| Self::new(file.try_into()?);
        file.and_then(connect).with_context(|| format!("cannot use {}", path.display()))
    }

    /// From `KUBECONFIG` or `~/.kube/config`, else the pod's service account.
    pub(crate) async fn from_environment(server: Option<&str>) -> Result<Self> {
        let mut config = kube::Config::infer().await?;
        if let Some(url) = server {
            config.cluster_url = url.parse().with_context(|| format!("--api-server {url:?}"))?;
        }
        Self::new(config)
    }

    fn new(config: kube::Config) -> Result<Self> {
        Ok(Self(config.try_into()?))
    }

    pub(crate) async fn get(&self, collection: &str, name: &str) -> Result<Value> {
        let request = Request::new(collection).get(name, &GetParams::default())?;
        decode(self.0.request_text(request)).await
    }

    /// The objects that `query` selects and `keep` accepts.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        query: ListParams,
        mut keep: impl FnMut(&T) -> bool,
    ) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: Position,
            items: Vec<T>,
        }
        #[derive(Deserialize)]
        struct Position {
            r#continue: Option<String>,
        }
        let (mut query, mut kept) = (query.limit(PAGE), Vec::new());
        loop {
            let request = Request::new(collection).list(&query)?;
            let page: Page<T> = decode(self.0.request_text(request)).await?;
            kept.extend(page.items.into_iter().filter(&mut keep));
            query.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    pub(crate) async fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        let body = object.to_string().into_bytes();
        let request = Request::new(collection).create(&PostParams::default(), body)?;
        decode(self.0.request_text(request)).await
    }

    pub(crate) async fn delete_all(&self, collection: &str, query: &ListParams) -> Result<()> {
        let request =
            Request::new(collection).delete_collection(&DeleteParams::default(), query)?;
        decode(self.0.request_text(request)).await.map(|serde::de::IgnoredAny| ())
    }
}

/// The HTTP status with which the API server refused, if it did.
pub(crate) fn refusal(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

/// The innermost cause; kube's outer layers repeat it, or dump the whole reply.
pub(crate) fn cause(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.message.clone(),
        _ => error.root_cause().to_string(),
    }
}

async fn decode<T: DeserializeOwned>(
    reply: impl Future<Output = kube::Result<String>>,
) -> Result<T> {
    let reply = tokio::time::timeout(REQUEST_LIMIT, reply).await;
    let text =
        reply.map_err(|_| anyhow!("the API server gave no answer in {REQUEST_LIMIT:?}"))??;
    Ok(serde_json::from_str(&text)?)
}
