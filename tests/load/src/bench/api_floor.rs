//! What the API server alone costs an ADD: the same requests on a new connection, with no process to start.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PostParams};
use kube::client::ConfigExt;
use kube::config::Kubeconfig;
use kube::{Api, Client, Config, Resource, ResourceExt};
use tokio::runtime::{Builder, Runtime};
use tower::{BoxError, ServiceBuilder};

pub(super) struct Floor {
    runtime: Runtime,
    config: Config,
}

impl Floor {
    pub(super) fn new(kubeconfig: &Path) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        let config =
            runtime.block_on(Config::from_custom_kubeconfig(kubeconfig, &Default::default()))?;
        Ok(Self { runtime, config })
    }

    /// One HTTP/2 connection. kube's own stack has Nagle's algorithm on, which costs 40 ms.
    fn connect(&self) -> Result<Client> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new().with_tls_config(self.config.rustls_client_config()?);
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .build(tls.https_only().enable_http2().wrap_connector(tcp));
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .option_layer(self.config.auth_layer()?)
            .map_err(BoxError::from)
            .service(http);
        Ok(Client::new(service, "default"))
    }

    /// Reads a pod, then its NAD, then writes at once the pod's status and an event for each interface.
    pub(super) fn requests(&self, round: usize) -> Result<Duration> {
        let kind = GroupVersionKind::gvk("k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition");
        let nad = ApiResource::from_gvk_with_plural(&kind, "network-attachment-definitions");
        self.runtime.block_on(async {
            let start = Instant::now();
            let client = self.connect()?;
            let pods = Api::<Pod>::default_namespaced(client.clone());
            let mut pod = pods.get("bench-0").await?;
            Api::<DynamicObject>::default_namespaced_with(client.clone(), &nad)
                .get("second")
                .await?;
            pod.annotations_mut().insert("round".into(), round.to_string());
            let events = Api::<Event>::default_namespaced(client);
            let [first, second] = ["eth0", "net1"].map(|interface| {
                let name = Some(format!("floor-{round}-{interface}"));
                let metadata = ObjectMeta { name, ..Default::default() };
                Event { metadata, involved_object: pod.object_ref(&()), ..Default::default() }
            });
            let plain = PostParams::default();
            tokio::try_join!(
                pods.replace_status("bench-0", &plain, &pod),
                events.create(&plain, &first),
                events.create(&plain, &second),
            )?;
            Ok(start.elapsed())
        })
    }
}
