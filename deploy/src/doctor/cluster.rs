//! What the API server knows, and whether multus's credential gets through to it.

use std::path::Path;

use anyhow::{Result, anyhow};
use ferrule_k8s::{Client, Definition, PodSummary, StatusCode};
use ferrule_multus::{NETWORKS_ANNOTATION, Selection, parse_networks};

use super::report::{Finding, Findings};

/// A cluster's objects do not fit in the installer's memory, so each is looked at and dropped.
pub(super) struct Cluster(Result<Client, ferrule_k8s::Error>);

impl Cluster {
    pub(super) fn new(kubeconfig: &Path) -> Self {
        Self(Client::from_kubeconfig(kubeconfig))
    }

    pub(super) fn api(&self) -> Result<&Client> {
        self.0.as_ref().map_err(|error| anyhow!("{error}"))
    }

    pub(super) async fn each_definition(&self, visit: impl FnMut(Definition)) -> Result<()> {
        Ok(self.api()?.each_definition(visit).await?)
    }

    /// Those that have not ended, on any node.
    pub(super) async fn each_pod(&self, visit: impl FnMut(PodSummary)) -> Result<()> {
        Ok(self.api()?.each_pod("status.phase!=Succeeded,status.phase!=Failed", visit).await?)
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
