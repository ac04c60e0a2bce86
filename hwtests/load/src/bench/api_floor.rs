//! What the API server alone costs an ADD: the same requests on a new connection, with no process to start.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PostParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config, Resource, ResourceExt};
use tokio::runtime::{Builder, Runtime};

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

    /// Reads a pod and its NAD, writes the pod's status, and posts an event for each of two interfaces.
    pub(super) fn requests(&self, round: usize) -> Result<Duration> {
        let kind = GroupVersionKind::gvk("k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition");
        let nad = ApiResource::from_gvk_with_plural(&kind, "network-attachment-definitions");
        self.runtime.block_on(async {
            let start = Instant::now();
            let client = Client::try_from(self.config.clone())?;
            let pods = Api::<Pod>::default_namespaced(client.clone());
            let mut pod = pods.get("bench-0").await?;
            Api::<DynamicObject>::default_namespaced_with(client.clone(), &nad)
                .get("second")
                .await?;
            pod.annotations_mut().insert("round".into(), round.to_string());
            pods.replace_status("bench-0", &PostParams::default(), &pod).await?;
            for interface in ["eth0", "net1"] {
                let name = Some(format!("floor-{round}-{interface}"));
                let event = Event {
                    metadata: ObjectMeta { name, ..Default::default() },
                    involved_object: pod.object_ref(&()),
                    ..Default::default()
                };
                Api::default_namespaced(client.clone())
                    .create(&PostParams::default(), &event)
                    .await?;
            }
            Ok(start.elapsed())
        })
    }
}
