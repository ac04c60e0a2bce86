//! One method for each request.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::{self, ConfigMap};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, GetParams, ListParams, PostParams};
use kube::config::Kubeconfig;
use kube::core::{ApiResource, Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;
use tower::BoxError;

use crate::connect::connect;
use crate::error::{Error, Result, first_line};
use crate::network::{Definition, DefinitionObject, Network2018};
use crate::pod::{Pod, PodObject, PodSummary};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Objects in one reply to a list.
const PAGE: u32 = 100;

/// A client whose requests each end within 20 seconds. An object that does not exist is None.
#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    pub(crate) server: http::Uri,
}

impl Client {
    /// With the credentials in a kubeconfig.
    pub fn from_kubeconfig(path: &Path) -> Result<Self> {
        let client = read_kubeconfig(path).and_then(Self::new);
        client.map_err(unusable(format!("cannot use {}", path.display())))
    }

    /// With those in `KUBECONFIG` or `~/.kube/config`, else the pod's service account.
    /// `server` takes the place of their URL.
    pub async fn from_environment(server: Option<&str>) -> Result<Self> {
        let client = async {
            let mut config = kube::Config::infer().await?;
            if let Some(url) = server {
                config.cluster_url = url.parse().map_err(|error| format!("{url:?}: {error}"))?;
            }
            Self::new(config)
        };
        client.await.map_err(unusable("cannot use the API server".into()))
    }

    /// With a kubeconfig, else the pod's service account, on a plugin's connection.
    pub(crate) fn for_plugin(program: &str, kubeconfig: Option<&Path>) -> Result<Self> {
        let new = |config: kube::Config| {
            Ok(Self { server: config.cluster_url.clone(), kube: connect(config, program)? })
        };
        match kubeconfig {
            Some(path) => read_kubeconfig(path)
                .and_then(new)
                .map_err(unusable(format!("cannot use the kubeconfig {}", path.display()))),
            None => kube::Config::incluster().map_err(Into::into).and_then(new).map_err(|error| {
                let cause = first_line(error);
                Error::Invalid(format!(
                    "cannot use the service account: {cause}; set \"kubeconfig\""
                ))
            }),
        }
    }

    fn new(config: kube::Config) -> Result<Self, BoxError> {
        Ok(Self { server: config.cluster_url.clone(), kube: config.try_into()? })
    }

    /// Reads a NetworkAttachmentDefinition.
    pub async fn definition(&self, namespace: &str, name: &str) -> Result<Option<Definition>> {
        let api: Api<DefinitionObject> =
            Api::namespaced_with(self.kube.clone(), namespace, &Definition::api_resource());
        Ok(send(api.get_opt(name)).await?.map(Into::into))
    }

    /// Lists the NetworkAttachmentDefinitions of all namespaces.
    pub async fn definitions(&self) -> Result<Vec<Definition>> {
        let api: Api<DefinitionObject> =
            Api::all_with(self.kube.clone(), &Definition::api_resource());
        list(&api, ListParams::default(), |object| Some(object.into())).await
    }

    /// Reads a `Network` of multus 1.2.
    pub async fn network_2018(&self, namespace: &str, name: &str) -> Result<Option<Network2018>> {
        let networks = format!("/apis/kubernetes.com/v1/namespaces/{namespace}/networks");
        self.get_raw(&Request::new(networks), name).await
    }

    /// Reads a pod.
    pub async fn pod(&self, namespace: &str, name: &str) -> Result<Option<Pod>> {
        self.get_raw(&raw_pods(namespace), name).await
    }

    pub(crate) async fn replace_status(&self, pod: &Pod) -> Result<()> {
        let (params, body) = (PostParams::default(), serde_json::to_vec(pod)?);
        let request =
            raw_pods(pod.namespace()).replace_subresource("status", pod.name(), &params, body);
        send(self.kube.request_text(request.map_err(kube::Error::BuildRequest)?)).await.map(drop)
    }

    /// Lists the pods of all namespaces that the field selector matches and `keep` accepts.
    pub async fn pods(
        &self,
        fields: &str,
        keep: impl Fn(&PodSummary) -> bool,
    ) -> Result<Vec<PodSummary>> {
        let api: Api<PodObject> = Api::all_with(self.kube.clone(), &pod_resource());
        list(&api, ListParams::default().fields(fields), |pod| Some(pod.into()).filter(&keep)).await
    }

    /// Lists, in full, a namespace's pods that the label selector matches.
    pub async fn labelled_pods(&self, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        let query = ListParams::default().labels(labels);
        list(&self.untyped_pods(namespace), query, |pod| Some(json!(pod))).await
    }

    /// Creates a pod, and returns it as it was stored.
    pub async fn create_pod(&self, namespace: &str, pod: Value) -> Result<Value> {
        let (api, pod) = (self.untyped_pods(namespace), serde_json::from_value(pod)?);
        Ok(json!(send(api.create(&PostParams::default(), &pod)).await?))
    }

    /// Deletes a namespace's pods that the label selector matches.
    pub async fn delete_pods(&self, namespace: &str, labels: &str) -> Result<()> {
        let (api, query) = (self.untyped_pods(namespace), ListParams::default().labels(labels));
        send(api.delete_collection(&DeleteParams::default(), &query)).await.map(drop)
    }

    pub(crate) async fn create_event(&self, namespace: &str, event: &v1::Event) -> Result<()> {
        let api = Api::namespaced(self.kube.clone(), namespace);
        send(api.create(&PostParams::default(), event)).await.map(drop)
    }

    /// Reads one key of a ConfigMap.
    pub async fn config_map_entry(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<Option<String>> {
        let api: Api<ConfigMap> = Api::namespaced(self.kube.clone(), namespace);
        Ok(send(api.get_opt(name)).await?.and_then(|map| map.data?.remove(key)))
    }

    /// k8s-openapi's `Pod` would be a large part of the binary.
    fn untyped_pods(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.kube.clone(), namespace, &pod_resource())
    }

    /// For an object that does not have the shape that [`Api`] needs.
    async fn get_raw<T: DeserializeOwned>(&self, all: &Request, name: &str) -> Result<Option<T>> {
        let request = all.get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        match send(self.kube.request(request)).await {
            Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            read => read.map(Some),
        }
    }
}

fn read_kubeconfig(path: &Path) -> Result<kube::Config, BoxError> {
    Ok(Kubeconfig::read_from(path)?.try_into()?)
}

fn unusable(context: String) -> impl FnOnce(BoxError) -> Error {
    move |error| Error::Invalid(format!("{context}: {}", first_line(error)))
}

fn pod_resource() -> ApiResource {
    ApiResource::erase::<v1::Pod>(&())
}

fn raw_pods(namespace: &str) -> Request {
    Request::new(format!("/api/v1/namespaces/{namespace}/pods"))
}

/// Lists page by page, and holds on only to what `keep` makes of each object.
async fn list<K: Clone + Debug + DeserializeOwned, T>(
    api: &Api<K>,
    query: ListParams,
    keep: impl Fn(K) -> Option<T>,
) -> Result<Vec<T>> {
    let (mut query, mut kept) = (query.limit(PAGE), Vec::new());
    loop {
        let page = send(api.list(&query)).await?;
        kept.extend(page.items.into_iter().filter_map(&keep));
        query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if query.continue_token.is_none() {
            return Ok(kept);
        }
    }
}

async fn send<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let late =
        |_| Error::Unreachable(format!("the API server gave no answer in {REQUEST_TIMEOUT:?}"));
    Ok(timeout(REQUEST_TIMEOUT, request).await.map_err(late)??)
}
