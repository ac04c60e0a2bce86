//! What the API server knows, and whether multus's credential gets through to it.

use std::path::Path;

use anyhow::Result;
use ferrule_k8s::{Client, Definition, PodSummary, StatusCode};
use ferrule_multus::{DEFAULT_NETWORK_ANNOTATION, NETWORKS_ANNOTATION, Selection, parse_networks};

use super::report::{Finding, Findings};

pub(super) struct Cluster {
    pub api: Client,
    pub definitions: Vec<Definition>,
    /// On any node, those that have not ended and name networks.
    pub pods: Vec<PodSummary>,
}

impl Cluster {
    pub(super) async fn read(kubeconfig: &Path) -> Result<Self> {
        let api = Client::from_kubeconfig(kubeconfig)?;
        let definitions = api.definitions().await?;
        let keys = [NETWORKS_ANNOTATION, DEFAULT_NETWORK_ANNOTATION];
        let asks = |pod: &PodSummary| keys.iter().any(|key| pod.annotations.contains_key(*key));
        let pods = api.pods("status.phase!=Succeeded,status.phase!=Failed", asks).await?;
        Ok(Self { api, definitions, pods })
    }

    pub(super) async fn pods_on(&self, node: &str) -> Result<Vec<PodSummary>> {
        Ok(self.api.pods(&format!("spec.nodeName={node}"), |_| true).await?)
    }
}

/// The secondary networks that a pod asks for.
pub(super) fn selections(pod: &PodSummary) -> Result<Vec<Selection>> {
    let text = pod.annotations.get(NETWORKS_ANNOTATION).map_or("", String::as_str);
    Ok(parse_networks(text, &pod.namespace)?)
}

/// Makes the two kinds of read that an ADD starts with. "Not found" shows that one is allowed.
pub(super) async fn token(kubeconfig: &Path) -> Findings {
    let renew = "the installer keeps it current: start or restart its pod on this node";
    let api = match Client::from_kubeconfig(kubeconfig) {
        Ok(api) => api,
        Err(error) => return Ok(vec![Finding::problem(error, renew)]),
    };
    let reads = async {
        api.pod("default", "ferrule-doctor").await?;
        api.definition("default", "ferrule-doctor").await
    };
    let Err(error) = reads.await else { return Ok(Vec::new()) };
    let file = kubeconfig.display();
    Ok(vec![match error.status() {
        Some(StatusCode::UNAUTHORIZED) => {
            Finding::problem(format!("the token in {file} has expired or was revoked"), renew)
        }
        Some(StatusCode::FORBIDDEN) => {
            Finding::problem(error, "apply Ferrule's ClusterRole and its binding")
        }
        _ => Finding::problem(
            format!("cannot reach the API server with {file}: {error}"),
            "if this node has no route to the kubernetes service, set installer.apiServer",
        ),
    }])
}
