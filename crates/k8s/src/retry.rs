//! A plugin's requests, which are tried again until a deadline.

use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backon::{Backoff, BackoffBuilder, ExponentialBuilder};
use ferrule_cni::{Code, Error as CniError};
use futures_util::future::join_all;
use http::StatusCode;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use crate::agent::Agent;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::pod::Pod;

/// A server that has just started answers 403 until it has read the roles.
const FORBIDDEN_GRACE: Duration = Duration::from_secs(5);
/// An attempt with less time than this would only replace the cause with "no answer".
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(50);
/// With jitter, since a node that starts all its pods at once has many callers.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(35))
    .with_max_delay(Duration::from_millis(1500))
    .with_jitter()
    .without_max_times();

/// A client whose requests share one connection and one deadline.
#[derive(Clone)]
pub struct RetryingClient {
    program: &'static str,
    kubeconfig: Option<PathBuf>,
    deadline: Instant,
    /// Emptied to make the next attempt read the credentials and connect anew.
    client: Arc<Mutex<Option<Client>>>,
    agent: Option<Agent>,
}

impl RetryingClient {
    /// With a kubeconfig, else the service account of the pod that `program` runs in. None if
    /// there is neither. Nothing is read or opened before the first request.
    pub fn new(
        program: &'static str,
        kubeconfig: Option<&Path>,
        timeout: Duration,
    ) -> Option<Self> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let in_cluster = || is_set("KUBERNETES_SERVICE_HOST") && is_set("KUBERNETES_SERVICE_PORT");
        (kubeconfig.is_some() || in_cluster()).then(|| Self {
            program,
            kubeconfig: kubeconfig.map(Into::into),
            deadline: Instant::now() + timeout,
            client: Arc::default(),
            agent: None,
        })
    }

    /// Has each request try the [relay](crate::Relay) at this socket first, until that fails.
    #[must_use]
    pub fn through_agent(self, socket: &Path) -> Self {
        // An uninstall removes the kubeconfig to stop the calls that are waiting.
        let is_installed = self.kubeconfig.as_deref().is_some_and(Path::exists);
        Self { agent: is_installed.then(|| Agent::new(socket)), ..self }
    }

    /// The same connection, with a deadline that is `timeout` from now.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { deadline: Instant::now() + timeout, ..self.clone() }
    }

    /// Makes a request until it gets an answer that asking again would not change.
    pub async fn retry<T>(&self, request: impl AsyncFn(&Client) -> Result<T>) -> Result<T> {
        self.persist(FORBIDDEN_GRACE, request).await
    }

    /// The same for a request that the credential need not allow, so that 403 is final at once.
    pub async fn retry_optional<T>(
        &self,
        request: impl AsyncFn(&Client) -> Result<T>,
    ) -> Result<T> {
        self.persist(Duration::ZERO, request).await
    }

    /// Makes one attempt, for a caller that must not wait for a server that is down.
    pub async fn once<T>(&self, request: impl AsyncFn(&Client) -> Result<T>) -> Result<T> {
        let client = self.client().await?;
        let answer = timeout_at(self.deadline, request(&client)).await;
        answer.unwrap_or_else(|_| Err(Error::Unreachable("no answer".into())))
    }

    /// Reads a pod that must exist. With its `uid`, refuses another that has taken its name.
    pub async fn pod(
        &self,
        namespace: &str,
        name: &str,
        uid: Option<&str>,
    ) -> Result<Pod, CniError> {
        let pod = self.retry(async |client| client.pod(namespace, name).await).await;
        let pod = pod.map_err(|error| CniError::from(error).context("cannot read the pod"))?;
        let cause = match (pod, uid) {
            (None, _) => "pod not found; it has been deleted".to_owned(),
            (Some(pod), Some(uid)) if uid != pod.metadata.uid && uid != pod.uid_on_node() => {
                let found = pod.metadata.uid;
                format!("expected pod UID {uid:?} but got {found:?}; the pod has been replaced")
            }
            (Some(pod), _) => return Ok(pod),
        };
        Err(CniError::new(Code::UNKNOWN_CONTAINER, cause))
    }

    /// Sets an annotation by an update of `pods/status`, since upstream's ClusterRole has no `patch`.
    /// The first attempt uses the pod as it was read, which saves a round trip if nothing has changed.
    pub async fn annotate(&self, pod: &Pod, key: &str, value: &str) -> Result<(), CniError> {
        // One conflict is routine: the kubelet writes the status while the plugins run.
        let mut pauses = iter::once(Duration::ZERO).chain(self.pauses());
        let mut latest = pod.clone();
        loop {
            latest.metadata.annotations.insert(key.to_owned(), value.to_owned());
            let written = self.retry(async |client| client.replace_status(&latest).await).await;
            let cause = match written.as_ref().map_err(Error::status) {
                Err(Some(StatusCode::CONFLICT)) => "another writer keeps changing the pod",
                Err(Some(StatusCode::NOT_FOUND)) => {
                    "the API server has the pod, but answers 404 for its status"
                }
                _ => return Ok(written?),
            };
            match pauses.next() {
                Some(Duration::ZERO) => {}
                Some(pause) => sleep(pause).await,
                None => return Err(CniError::new(Code::TRY_AGAIN, cause)),
            }
            latest = self.pod(pod.namespace(), pod.name(), Some(pod.uid_on_node())).await?;
        }
    }

    /// Records the events on the pod, all at once. The error is that of the first that failed.
    pub async fn record(&self, pod: &Pod, events: Vec<Event>) -> Result<(), CniError> {
        let now = Timestamp::now();
        let create = async |(event, serial): (Event, i128)| -> Result<(), CniError> {
            let event = event.about(pod, self.program, now, serial);
            match self
                .retry_optional(async |client| client.create_event(pod.namespace(), &event).await)
                .await
            {
                // An earlier attempt got through, or the namespace is gone.
                Err(Error::Refused {
                    status: StatusCode::CONFLICT | StatusCode::NOT_FOUND,
                    ..
                }) => Ok(()),
                created => Ok(created?),
            }
        };
        let serials = now.as_nanosecond()..;
        join_all(events.into_iter().zip(serials).map(create)).await.into_iter().collect()
    }

    async fn persist<T>(
        &self,
        forbidden_grace: Duration,
        request: impl AsyncFn(&Client) -> Result<T>,
    ) -> Result<T> {
        if let Some(agent) = &self.agent
            && let Some(answer) = agent.ask(&request, self.deadline).await
        {
            return answer;
        }
        let (mut pauses, mut first_forbidden) = (self.pauses(), None);
        loop {
            let client = self.client().await?;
            let error = match timeout_at(self.deadline, request(&client)).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => error,
                Err(_) => Error::Unreachable("no answer".into()),
            };
            let mut is_in_grace =
                || first_forbidden.get_or_insert_with(Instant::now).elapsed() < forbidden_grace;
            let asked = match error {
                _ if error.needs_new_connection() => {
                    *self.client.lock().await = None;
                    None
                }
                Error::Refused { status: StatusCode::FORBIDDEN, .. } if is_in_grace() => None,
                Error::Refused { status, retry_after, .. } if is_passing(status) => retry_after,
                _ => return Err(error),
            };
            let pause = pauses.next().map(|pause| pause + asked.unwrap_or_default());
            match pause.filter(|&pause| leaves_time(pause, self.deadline)) {
                Some(pause) => sleep(pause).await,
                None => return Err(given_up(&client, error)),
            }
        }
    }

    async fn client(&self) -> Result<Client> {
        Client::in_slot(&self.client, self.program, self.kubeconfig.as_deref()).await
    }

    /// They end by the clock, since backon's own total counts only the time asleep.
    fn pauses(&self) -> impl Backoff + use<> {
        let deadline = self.deadline;
        BACKOFF.build().take_while(move |&pause| leaves_time(pause, deadline))
    }
}

fn leaves_time(pause: Duration, deadline: Instant) -> bool {
    Instant::now() + pause + SHORTEST_ATTEMPT < deadline
}

fn is_passing(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
}

/// The error for a failure that has lasted until the deadline.
fn given_up(client: &Client, last: Error) -> Error {
    let cause = match last.status() {
        Some(StatusCode::FORBIDDEN) => return last,
        Some(StatusCode::UNAUTHORIZED) => {
            "Unauthorized; renew the credentials in the kubeconfig".into()
        }
        _ => last.to_string(),
    };
    Error::Unavailable { server: client.server.to_string(), cause }
}
