//! The Kubernetes API server: requests that are retried until a deadline.

mod backoff;
mod connect;
mod events;
mod pod;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use ferrule_cni::{Code, Error};
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use kube::api::GetParams;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use self::backoff::Backoff;
pub(crate) use self::events::Events;
pub(crate) use self::pod::Pod;
use crate::config::Config;
use crate::{Result, invalid};

/// After this a connection is taken for dead and another is made.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server stores no object over 3 MiB.
const MAX_REPLY_BYTES: usize = 4 << 20;

/// What kube's request builders return.
type Built = std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub(crate) struct Api {
    /// None means the service account of the pod that we run in.
    kubeconfig: Option<PathBuf>,
    timeout: Duration,
    connection: Mutex<Option<connect::Connection>>,
}

/// An answer that asking again would not change.
enum Reply {
    Done(Vec<u8>),
    NotFound,
    Conflict,
}

impl Api {
    /// None if there are no credentials. Nothing is read or opened before the first request.
    pub(crate) fn new(config: &Config) -> Option<Self> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let in_cluster = || is_set("KUBERNETES_SERVICE_HOST") && is_set("KUBERNETES_SERVICE_PORT");
        (config.kubeconfig.is_some() || in_cluster()).then(|| Self {
            kubeconfig: config.kubeconfig.clone(),
            timeout: config.api_timeout(),
            connection: Mutex::default(),
        })
    }

    /// When requests that start now must have ended.
    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// Reads one object of a collection, or None if there is none.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        collection: &str,
        name: &str,
        deadline: Instant,
    ) -> Result<Option<T>> {
        match self
            .send(kube::core::Request::new(collection).get(name, &GetParams::default()), deadline)
            .await?
        {
            Reply::Done(body) => serde_json::from_slice(&body).map(Some).map_err(undecodable),
            Reply::NotFound | Reply::Conflict => Ok(None),
        }
    }

    async fn send(&self, request: Built, deadline: Instant) -> Result<Reply> {
        let request = request.map_err(invalid)?;
        let mut backoff = Backoff::until(deadline);
        loop {
            let connection = self.connection().await?;
            let attempt = timeout_at(
                deadline.min(Instant::now() + ATTEMPT_TIMEOUT),
                exchange(&connection.client, &request),
            );
            let (cause, reconnect) = match attempt.await {
                Ok(Ok((status, body))) => match status {
                    _ if status.is_success() => return Ok(Reply::Done(body)),
                    StatusCode::NOT_FOUND => return Ok(Reply::NotFound),
                    StatusCode::CONFLICT => return Ok(Reply::Conflict),
                    // The installer may be about to renew the token.
                    StatusCode::UNAUTHORIZED => {
                        ("Unauthorized; renew the credentials in the kubeconfig".to_owned(), true)
                    }
                    StatusCode::FORBIDDEN => {
                        return Err(
                            invalid(refusal(status, &body)).and("grant it in multus's ClusterRole")
                        );
                    }
                    _ if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() => {
                        (refusal(status, &body), false)
                    }
                    _ => return Err(Error::new(Code::INTERNAL, refusal(status, &body))),
                },
                Ok(Err(error)) if error.is::<http_body_util::LengthLimitError>() => {
                    return Err(undecodable(ferrule_json::Error::TooLarge {
                        limit: MAX_REPLY_BYTES,
                    }));
                }
                Ok(Err(error)) => (root_cause(&*error), true),
                Err(_) => ("no answer".to_owned(), true),
            };
            if reconnect {
                *self.connection.lock().await = None;
            }
            if !backoff.pause().await {
                let message =
                    format_args!("gave up on the API server at {}: {cause}", connection.server);
                return Err(Error::new(Code::TRY_AGAIN, message));
            }
        }
    }

    async fn connection(&self) -> Result<connect::Connection> {
        let mut slot = self.connection.lock().await;
        match &*slot {
            Some(connection) => Ok(connection.clone()),
            None => Ok(slot.insert(connect::Connection::new(self.kubeconfig.as_deref())?).clone()),
        }
    }
}

async fn exchange(
    client: &kube::Client,
    request: &http::Request<Vec<u8>>,
) -> std::result::Result<(StatusCode, Vec<u8>), tower::BoxError> {
    let mut request = request.clone().map(Into::into);
    // The API server names the writer of a field after this.
    let agent =
        http::HeaderValue::from_static(concat!("multus/", env!("CARGO_PKG_VERSION"), " (Ferrule)"));
    request.headers_mut().insert(http::header::USER_AGENT, agent);
    let (head, body) = client.send(request).await?.into_parts();
    Ok((head.status, Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes().into()))
}

fn refusal(status: StatusCode, body: &[u8]) -> String {
    match serde_json::from_slice::<serde_json::Value>(body)
        .ok()
        .as_ref()
        .and_then(|reply| reply["message"].as_str())
    {
        Some(message) => format!("{status}: {message}"),
        None => status.to_string(),
    }
}

/// The outer layers say only "client error (Connect)".
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

fn undecodable(cause: impl Display) -> Error {
    Error::new(Code::DECODE, format_args!("cannot decode the API server's answer: {cause}"))
}
