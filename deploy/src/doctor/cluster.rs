//! What the API server knows, and whether multus's credential gets through to it.

use std::path::Path;

use anyhow::Result;
use ferrule_multus::{DEFAULT_NETWORK_ANNOTATION, NETWORKS_ANNOTATION, Selection, parse_networks};
use kube::api::ListParams;

use super::report::{Finding, Findings};
use crate::api::{self, Api, DEFINITIONS, Definition, PODS, Pod};

const NOT_FOUND: u16 = 404;
const UNAUTHORIZED: u16 = 401;
const FORBIDDEN: u16 = 403;

pub(super) struct Cluster {
    pub api: Api,
    pub definitions: Vec<Definition>,
    /// On any node, those that have not ended and name networks.
    pub pods: Vec<Pod>,
}

impl Cluster {
    pub(super) async fn read(kubeconfig: &Path) -> Result<Self> {
        let api = Api::from_kubeconfig(kubeconfig)?;
        let definitions = api.list(DEFINITIONS, ListParams::default(), |_| true).await?;
        let unfinished =
            ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        let asks = |pod: &Pod| {
            [NETWORKS_ANNOTATION, DEFAULT_NETWORK_ANNOTATION]
                .iter()
                .any(|key| pod.metadata.annotations.contains_key(*key))
        };
        let pods = api.list(PODS, unfinished, asks).await?;
        Ok(Self { api, definitions, pods })
    }

    pub(super) async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        let query = ListParams::default().fields(&format!("spec.nodeName={node}"));
        self.api.list(PODS, query, |_| true).await
    }
}

/// The secondary networks that a pod asks for.
pub(super) fn selections(pod: &Pod) -> Result<Vec<Selection>> {
    let text = pod.metadata.annotations.get(NETWORKS_ANNOTATION).map_or("", String::as_str);
    Ok(parse_networks(text, &pod.metadata.namespace)?)
}

/// Makes the two kinds of read that an ADD starts with. "Not found" shows that one is allowed.
pub(super) async fn token(kubeconfig: &Path) -> Findings {
    let renew = "the installer keeps it current: start or restart its pod on this node";
    let api = match Api::from_kubeconfig(kubeconfig) {
        Ok(api) => api,
        Err(error) => return Ok(vec![Finding::problem(format!("{error:#}"), renew)]),
    };
    for collection in [
        "/api/v1/namespaces/default/pods",
        "/apis/k8s.cni.cncf.io/v1/namespaces/default/network-attachment-definitions",
    ] {
        let Err(error) = api.get(collection, "ferrule-doctor").await else { continue };
        let (file, cause) = (kubeconfig.display(), api::cause(&error));
        return Ok(vec![match api::refusal(&error) {
            Some(NOT_FOUND) => continue,
            Some(UNAUTHORIZED) => {
                Finding::problem(format!("the token in {file} has expired or was revoked"), renew)
            }
            Some(FORBIDDEN) => {
                Finding::problem(cause, "apply Ferrule's ClusterRole and its binding")
            }
            _ => Finding::problem(
                format!("cannot reach the API server with {file}: {cause}"),
                "if this node has no route to the kubernetes service, set installer.apiServer",
            ),
        }]);
    }
    Ok(Vec::new())
}
