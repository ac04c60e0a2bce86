//! A stand-in for Kubernetes' API server, with one pod and one network for multus to read.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::Result;
use ferrule_link::Netns;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use prost::Message;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::config::NETWORK;

/// The pod's name, namespace and UID.
pub(super) const POD: &str = "hwtests";
const STATUS: &str = "k8s.v1.cni.cncf.io/network-status";
const MAX_BODY: usize = 1 << 20;

/// It ends when this is dropped.
pub(super) struct ApiServer {
    pub address: SocketAddr,
    objects: Arc<Objects>,
    _running: oneshot::Sender<()>,
}

struct Objects {
    pod: Mutex<Value>,
    network: Value,
}

impl ApiServer {
    /// Listens on the loopback of `netns`, which nothing else can reach. The pod asks for `config`.
    pub(super) fn start(netns: &Netns, config: &Value) -> Result<Self> {
        let listener = netns.run(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))??;
        listener.set_nonblocking(true)?;
        let (address, objects) = (listener.local_addr()?, Arc::new(Objects::new(config)));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        runtime.spawn(accept(listener, objects.clone()));
        let (running, ended) = oneshot::channel();
        thread::spawn(move || runtime.block_on(ended));
        Ok(Self { address, objects, _running: running })
    }

    /// The annotation in which multus reports the pod's interfaces.
    pub(super) fn network_status(&self) -> Option<String> {
        self.objects.pod()["metadata"]["annotations"][STATUS].as_str().map(Into::into)
    }
}

impl Objects {
    fn new(config: &Value) -> Self {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": POD, "namespace": POD, "uid": POD, "resourceVersion": "1",
                "annotations": {"k8s.v1.cni.cncf.io/networks": NETWORK},
            },
            "spec": {"containers": []},
            "status": {},
        });
        let network = json!({
            "apiVersion": "k8s.cni.cncf.io/v1",
            "kind": "NetworkAttachmentDefinition",
            "metadata": {"name": NETWORK, "namespace": POD},
            "spec": {"config": config.to_string()},
        });
        Self { pod: Mutex::new(pod), network }
    }

    fn pod(&self) -> std::sync::MutexGuard<'_, Value> {
        self.pod.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<String>> {
        let (head, body) = request.into_parts();
        let body =
            Limited::new(body, MAX_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
        let body = body.to_bytes();
        let path: Vec<_> = head.uri.path().rsplit('/').collect();
        let (code, object) = match (head.method, &path[..]) {
            (Method::GET, [POD, "pods", ..]) => (200, self.pod().clone()),
            (Method::GET, [NETWORK, "network-attachment-definitions", ..]) => {
                (200, self.network.clone())
            }
            (Method::PUT | Method::PATCH, ["status", POD, "pods", ..]) => {
                let mut pod = self.pod();
                pod["metadata"]["annotations"][STATUS] = status_in(&body).into();
                (200, pod.clone())
            }
            (Method::POST, ["events", ..]) => (201, json!({"apiVersion": "v1", "kind": "Event"})),
            _ => (
                404,
                json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}),
            ),
        };
        let response = Response::builder().status(code).header("content-type", "application/json");
        Ok(response.body(object.to_string())?)
    }
}

async fn accept(listener: tokio::net::TcpListener, objects: Arc<Objects>) {
    while let Ok((stream, _)) = listener.accept().await {
        let objects = objects.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| objects.answer(request));
            // multus reports a failed request itself.
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

/// The annotation in a pod as a client sends it: in JSON, or as Go's multus does in protobuf.
fn status_in(body: &[u8]) -> Option<String> {
    let Some(envelope) = body.strip_prefix(b"k8s\0") else {
        let pod: Value = serde_json::from_slice(body).ok()?;
        return pod["metadata"]["annotations"][STATUS].as_str().map(Into::into);
    };
    Envelope::decode(envelope).ok()?.pod?.metadata?.annotations.remove(STATUS)
}

/// Kubernetes' `runtime.Unknown`. Like the two below, it has only the field that is read.
#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "2")]
    pod: Option<Pod>,
}

#[derive(Message)]
struct Pod {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
}

#[derive(Message)]
struct Metadata {
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_status_is_read_from_either_encoding_and_never_from_a_part(status: String, cut in 1..40_usize) {
            let annotations = BTreeMap::from([(STATUS.to_owned(), status.clone())]);
            let json = json!({"metadata": {"annotations": annotations}}).to_string().into_bytes();
            let pod = Some(Pod { metadata: Some(Metadata { annotations }) });
            for body in [json, [&b"k8s\0"[..], &Envelope { pod }.encode_to_vec()].concat()] {
                prop_assert_eq!(status_in(&body), Some(status.clone()));
                prop_assert_eq!(status_in(&body[..body.len() - cut]), None);
            }
        }
    }
}
