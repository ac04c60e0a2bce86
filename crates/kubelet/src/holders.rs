use std::path::PathBuf;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::api::pod_resources::pod_resources_lister_client::PodResourcesListerClient;
use crate::api::pod_resources::{GetRequest, ListRequest, Pod};
use crate::channel::connect;
use crate::devices::{Devices, add_devices};
use crate::error::Error;

const MAX_REPLY_BYTES: usize = 16 << 20;
/// The kubelet's rate limit admits a call every 10 ms. Jitter makes each pause up to twice as long,
/// since a node that starts all its pods at once has many callers.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(13))
    .with_max_delay(Duration::from_millis(270))
    .with_jitter()
    .without_max_times();

type Client = PodResourcesListerClient<Channel>;

/// A client of the kubelet's pod-resources API.
///
/// A kubelet that is restarting, or that turns a call away under its rate limit, is asked again
/// with backoff until the deadline.
#[derive(Debug, Clone)]
pub struct PodResources {
    socket: PathBuf,
    deadline: Duration,
}

/// One pod's devices.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodDevices {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// What its containers hold. Init containers that run to completion are not reported.
    pub devices: Devices,
}

impl PodResources {
    /// A client that gives each call `deadline`, retries included.
    pub fn new(socket: impl Into<PathBuf>, deadline: Duration) -> Self {
        Self { socket: socket.into(), deadline }
    }

    /// One pod's devices, or `None` if the kubelet does not know the pod.
    pub async fn get(&self, namespace: &str, name: &str) -> Result<Option<Devices>, Error> {
        self.call(|mut client| async move {
            let request = GetRequest { name: name.into(), namespace: namespace.into() };
            let pod = match client.get(request).await {
                Ok(reply) => reply.into_inner().pod,
                Err(status) if is_transient(&status) => return Err(status),
                // A disabled `Get` and an unknown pod have the same code. `List` settles both.
                Err(_) => {
                    let pods = client.list(ListRequest {}).await?.into_inner().pods;
                    pods.into_iter().find(|pod| pod.name == name && pod.namespace == namespace)
                }
            };
            Ok(pod.map(|pod| PodDevices::from(pod).devices))
        })
        .await
    }

    /// Every pod on the node, with or without devices.
    pub async fn list(&self) -> Result<Vec<PodDevices>, Error> {
        Ok(self.list_containers().await?.into_iter().map(PodDevices::from).collect())
    }

    /// The same as the kubelet gives it, which tells each container's devices apart.
    pub async fn list_containers(&self) -> Result<Vec<Pod>, Error> {
        self.call(
            |mut client| async move { Ok(client.list(ListRequest {}).await?.into_inner().pods) },
        )
        .await
    }

    async fn call<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        // Once connected, a channel reconnects by itself.
        let channel = OnceCell::new();
        let attempt = || async {
            let channel = channel.get_or_try_init(|| connect(&self.socket)).await?;
            let client = Client::new(channel.clone()).max_decoding_message_size(MAX_REPLY_BYTES);
            request(client).await.map_err(|status| self.refused(status))
        };
        // At the deadline the last failure says more than the timeout does, and backon's loop would lose it.
        let mut outcome =
            Err(Error::Timeout { socket: self.socket.clone(), deadline: self.deadline });
        let attempts = async {
            for pause in BACKOFF.build() {
                outcome = attempt().await;
                match &outcome {
                    Err(Error::Connect { .. }) => {}
                    Err(Error::Refused { status, .. }) if is_transient(status) => {}
                    _ => break,
                }
                sleep(pause).await;
            }
        };
        let _ = timeout(self.deadline, attempts).await;
        outcome
    }

    fn refused(&self, status: Status) -> Error {
        Error::Refused { socket: self.socket.clone(), status: Box::new(status) }
    }
}

/// A status with a source was made on this side, from a broken connection.
fn is_transient(status: &Status) -> bool {
    matches!(status.code(), Code::ResourceExhausted | Code::Unavailable)
        || std::error::Error::source(status).is_some()
}

impl From<Pod> for PodDevices {
    fn from(pod: Pod) -> Self {
        let mut devices = Devices::new();
        for held in pod.containers.into_iter().flat_map(|container| container.devices) {
            add_devices(&mut devices, held.resource_name, held.ids);
        }
        Self { namespace: pod.namespace, name: pod.name, devices }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::net::UnixListener;
    use tokio_stream::wrappers::UnixListenerStream;
    use tonic::transport::Server;
    use tonic::{Request, Response};

    use super::*;
    use crate::api::pod_resources::pod_resources_lister_server::{
        PodResourcesLister, PodResourcesListerServer,
    };
    use crate::api::pod_resources::{self, Container, GetResponse, ListResponse};

    /// A kubelet with `Get` disabled, whose rate limit turns the first three lists away.
    #[derive(Default)]
    struct BusyKubelet {
        lists: AtomicU32,
    }

    #[tonic::async_trait]
    impl PodResourcesLister for BusyKubelet {
        async fn list(&self, _: Request<ListRequest>) -> Result<Response<ListResponse>, Status> {
            if self.lists.fetch_add(1, Ordering::Relaxed) < 3 {
                return Err(Status::resource_exhausted("rate limit"));
            }
            let container = |id: &str| Container {
                name: id.into(),
                devices: vec![pod_resources::Devices {
                    resource_name: "a/b".into(),
                    ids: vec![id.into()],
                }],
            };
            let containers = vec![container("y"), container("x")];
            let pods = vec![Pod { name: "web".into(), namespace: "ns".into(), containers }];
            Ok(Response::new(ListResponse { pods }))
        }

        async fn get(&self, _: Request<GetRequest>) -> Result<Response<GetResponse>, Status> {
            Err(Status::unknown("disabled"))
        }
    }

    #[tokio::test]
    async fn get_falls_back_to_list_and_outlasts_the_rate_limit() {
        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("kubelet.sock");
        let incoming = UnixListenerStream::new(UnixListener::bind(&socket).unwrap());
        let service = PodResourcesListerServer::new(BusyKubelet::default());
        tokio::spawn(Server::builder().serve_with_incoming(service, incoming));

        let client = PodResources::new(socket, Duration::from_secs(30));
        assert_eq!(client.get("ns", "web").await.unwrap().unwrap()["a/b"], ["x", "y"]);
        assert_eq!(client.get("other", "web").await.unwrap(), None);
    }

    #[tokio::test]
    async fn a_missing_or_silent_kubelet_fails_at_the_deadline_with_the_cause() {
        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("kubelet.sock");
        let client = PodResources::new(&socket, Duration::from_millis(200));
        let error = client.list().await.unwrap_err().to_string();
        assert!(error.contains("kubelet.sock: No such file"), "{error}");

        let _silent = UnixListener::bind(&socket).unwrap();
        assert!(matches!(client.list().await, Err(Error::Timeout { .. })));
    }
}
