//! One method for each request.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::{self, ConfigMap};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, GetParams, ListParams, PostParams};
use kube::config::Kubeconfig;
use kube::core::{ApiResource, ListMeta, ObjectMeta, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tower::BoxError;

use crate::connect::connect;
use crate::credentials::settings;
use crate::error::{Error, Result, first_line};
use crate::network::{Definition, DefinitionObject, Network2018};
use crate::pod::{Pod, PodObject, PodSummary};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Objects in one reply to a list.
const PAGE: u32 = 100;
pub(crate) const OPERATORS_TOOL: &str = "ferrule";

#[derive(Deserialize)]
struct Page<K> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<K>>,
}

/// A client whose requests each end within 20 seconds. An object that does not exist is None.
#[derive(Clone)]
pub struct Client {
    pub(crate) kube: kube::Client,
    pub(crate) server: http::Uri,
    /// For each request. A plugin has a deadline of its own.
    timeout: Duration,
}

impl Client {
    /// With the credentials in a kubeconfig.
    pub fn from_kubeconfig(path: &Path) -> Result<Self> {
        let client = read_kubeconfig(path).and_then(|config| Self::new(config, OPERATORS_TOOL));
        client.map_err(unusable(format!("cannot use {}", path.display())))
    }

    /// With those in `KUBECONFIG` or `~/.kube/config`, else the pod's service account.
    /// `server` takes the place of their URL.
    pub fn from_environment(server: Option<&str>) -> Result<Self> {
        let client = || {
            let mut config = match Kubeconfig::read() {
                Ok(kubeconfig) => settings(kubeconfig)?,
                Err(unread) => kube::Config::incluster()
                    .map_err(|error| format!("{error}, and {}", first_line(unread)))?,
            };
            if let Some(url) = server {
                config.cluster_url = url.parse().map_err(|error| format!("{url:?}: {error}"))?;
            }
            Self::new(config, OPERATORS_TOOL)
        };
        client().map_err(unusable("cannot use the API server".into()))
    }

    /// The client that `slot` has, or else a new one for a plugin, which it then has.
    pub(crate) async fn in_slot(
        slot: &Mutex<Option<Self>>,
        program: &str,
        kubeconfig: Option<&Path>,
    ) -> Result<Self> {
        let mut slot = slot.lock().await;
        let client = slot.take().map_or_else(|| Self::for_plugin(program, kubeconfig), Ok)?;
        Ok(slot.insert(client).clone())
    }

    /// With a kubeconfig, else the pod's service account, on a plugin's connection.
    fn for_plugin(program: &str, kubeconfig: Option<&Path>) -> Result<Self> {
        Ok(Self { timeout: Duration::MAX, ..Self::for_program(program, kubeconfig)? })
    }

    /// With a kubeconfig, else the pod's service account. Its requests go under the name `program`.
    pub fn for_program(program: &str, kubeconfig: Option<&Path>) -> Result<Self> {
        with_credentials(kubeconfig, |config| Self::new(config, program))
    }

    /// On a connection that is not the API server's own.
    pub(crate) fn over(kube: kube::Client) -> Self {
        Self { kube, server: http::Uri::default(), timeout: Duration::MAX }
    }

    fn new(config: kube::Config, program: &str) -> Result<Self, BoxError> {
        let server = config.cluster_url.clone();
        Ok(Self { server, kube: connect(config, program)?, timeout: REQUEST_TIMEOUT })
    }

    /// Reads a NetworkAttachmentDefinition.
    pub async fn definition(&self, namespace: &str, name: &str) -> Result<Option<Definition>> {
        let api: Api<DefinitionObject> =
            Api::namespaced_with(self.kube.clone(), namespace, &Definition::api_resource());
        Ok(self.find(api.get(name)).await?.map(Into::into))
    }

    /// Hands `visit` each NetworkAttachmentDefinition, of all namespaces.
    pub async fn each_definition(&self, mut visit: impl FnMut(Definition)) -> Result<()> {
        let visit = |object: DefinitionObject| visit(object.into());
        self.list(self.all_definitions().resource_url(), ListParams::default(), visit).await
    }

    /// The namespaces that have a NetworkAttachmentDefinition of this name, as far as one reply tells.
    pub async fn namespaces_defining(&self, name: &str) -> Result<Vec<String>> {
        let query = ListParams::default().fields(&format!("metadata.name={name}")).limit(PAGE);
        let page = self.send(self.all_definitions().list(&query)).await?;
        Ok(page.items.into_iter().filter_map(|object| object.metadata.namespace).collect())
    }

    fn all_definitions(&self) -> Api<DefinitionObject> {
        Api::all_with(self.kube.clone(), &Definition::api_resource())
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
        self.send(self.kube.request_text(request.map_err(kube::Error::BuildRequest)?))
            .await
            .map(drop)
    }

    /// Hands `visit` each pod, of all namespaces, that the field selector matches.
    pub async fn each_pod(&self, fields: &str, mut visit: impl FnMut(PodSummary)) -> Result<()> {
        let query = ListParams::default().fields(fields);
        self.list("/api/v1/pods", query, |pod: PodObject| visit(pod.into())).await
    }

    /// Lists, in full, a namespace's pods that the label selector matches.
    pub async fn labelled_pods(&self, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        let (query, mut pods) = (ListParams::default().labels(labels), Vec::new());
        self.list(&raw_pods(namespace).url_path, query, |pod| pods.push(pod)).await?;
        Ok(pods)
    }

    /// Creates a pod, and returns it as it was stored.
    pub async fn create_pod(&self, namespace: &str, pod: Value) -> Result<Value> {
        let (api, pod) = (self.untyped_pods(namespace), serde_json::from_value(pod)?);
        Ok(json!(self.send(api.create(&PostParams::default(), &pod)).await?))
    }

    /// Deletes a namespace's pods that the label selector matches.
    pub async fn delete_pods(&self, namespace: &str, labels: &str) -> Result<()> {
        let (api, query) = (self.untyped_pods(namespace), ListParams::default().labels(labels));
        self.send(api.delete_collection(&DeleteParams::default(), &query)).await.map(drop)
    }

    pub(crate) async fn create_event(&self, namespace: &str, event: &v1::Event) -> Result<()> {
        let api = Api::namespaced(self.kube.clone(), namespace);
        self.send(api.create(&PostParams::default(), event)).await.map(drop)
    }

    /// Reads a node's labels, from the server's cache.
    pub async fn node_labels(&self, name: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.node_metadata(name).await?.labels.unwrap_or_default())
    }

    /// Reads a node's UID, likewise.
    pub async fn node_uid(&self, name: &str) -> Result<String> {
        Ok(self.node_metadata(name).await?.uid.unwrap_or_default())
    }

    async fn node_metadata(&self, name: &str) -> Result<ObjectMeta> {
        let api: Api<DynamicObject> =
            Api::all_with(self.kube.clone(), &ApiResource::erase::<v1::Node>(&()));
        Ok(self.send(api.get_metadata_with(name, &GetParams::any())).await?.metadata)
    }

    /// Reads one key of a ConfigMap.
    pub async fn config_map_entry(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<Option<String>> {
        let api: Api<ConfigMap> = Api::namespaced(self.kube.clone(), namespace);
        Ok(self.find(api.get(name)).await?.and_then(|map| map.data?.remove(key)))
    }

    /// k8s-openapi's `Pod` would be a large part of the binary.
    fn untyped_pods(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.kube.clone(), namespace, &pod_resource())
    }

    /// For an object that does not have the shape that [`Api`] needs.
    pub(crate) async fn get_raw<T: DeserializeOwned>(
        &self,
        all: &Request,
        name: &str,
    ) -> Result<Option<T>> {
        let request = all.get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        self.find(self.kube.request(request)).await
    }

    pub(crate) async fn find<T>(
        &self,
        get: impl Future<Output = kube::Result<T>>,
    ) -> Result<Option<T>> {
        match self.send(get).await {
            Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            read => read.map(Some),
        }
    }

    /// Holds one page at a time, and asks for fewer objects where they are large.
    pub(crate) async fn list<K: DeserializeOwned>(
        &self,
        path: &str,
        mut query: ListParams,
        mut visit: impl FnMut(K),
    ) -> Result<()> {
        let mut count = PAGE;
        loop {
            query.limit = Some(count);
            let request = Request::new(path).list(&query).map_err(kube::Error::BuildRequest)?;
            let page: Page<K> = match self.send(self.kube.request(request)).await {
                Err(Error::TooLarge { .. }) if count > 1 => {
                    count /= 2;
                    continue;
                }
                page => page?,
            };
            count = PAGE.min(count + count.div_ceil(8));
            page.items.into_iter().flatten().for_each(&mut visit);
            query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    pub(crate) async fn send<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        let late =
            |_| Error::Unreachable(format!("the API server gave no answer in {REQUEST_TIMEOUT:?}"));
        Ok(timeout(self.timeout, request).await.map_err(late)??)
    }
}

/// The namespace of a kubeconfig's current context, if it names one.
pub fn context_namespace(path: &Path) -> Result<Option<String>> {
    let config = Kubeconfig::read_from(path).map_err(Into::into);
    let config =
        config.map_err(unusable(format!("cannot use the kubeconfig {}", path.display())))?;
    let current =
        config.contexts.into_iter().find(|it| Some(&it.name) == config.current_context.as_ref());
    Ok(current.and_then(|it| it.context?.namespace).filter(|name| !name.is_empty()))
}

/// Gives `connect` those of a kubeconfig, else of the pod's service account.
pub(crate) fn with_credentials<T>(
    kubeconfig: Option<&Path>,
    connect: impl FnOnce(kube::Config) -> Result<T, BoxError>,
) -> Result<T> {
    match kubeconfig {
        Some(path) => read_kubeconfig(path)
            .and_then(connect)
            .map_err(unusable(format!("cannot use the kubeconfig {}", path.display()))),
        None => kube::Config::incluster().map_err(Into::into).and_then(connect).map_err(|error| {
            let cause = first_line(error);
            Error::Invalid(format!("cannot use the service account: {cause}; set \"kubeconfig\""))
        }),
    }
}

fn read_kubeconfig(path: &Path) -> Result<kube::Config, BoxError> {
    settings(Kubeconfig::read_from(path)?)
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
