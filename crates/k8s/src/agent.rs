//! A plugin's way to the API server through the node's agent. It is only ever a short cut: whatever
//! goes wrong on it, the request is made again without it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tower::{BoxError, ServiceExt, service_fn};

use crate::client::Client;
use crate::connect::read_reply;
use crate::error::{Error, Result};

/// The agent answers this by itself.
pub(crate) const PROBE: &str = "/alive";
/// While a request waits, the agent is probed so often. That tells a frozen agent from a slow server.
const PROBE_PAUSE: Duration = Duration::from_millis(100);
/// Twice the period in which a container's share of the processor is renewed.
const PROBE_DEADLINE: Duration = Duration::from_millis(200);
/// The agent's connection may have died in silence.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Agent {
    socket: PathBuf,
    has_failed: Arc<AtomicBool>,
}

impl Agent {
    pub(crate) fn new(socket: &Path) -> Self {
        Self { socket: socket.into(), has_failed: Arc::default() }
    }

    /// The API server's answer, or None if the caller must ask for itself, now and from now on.
    pub(crate) async fn ask<T>(
        &self,
        request: &impl AsyncFn(&Client) -> Result<T>,
        deadline: Instant,
    ) -> Option<Result<T>> {
        if self.has_failed.load(Ordering::Relaxed) {
            return None;
        }
        let socket = self.socket.clone();
        let service = service_fn(move |request| send(socket.clone(), request));
        let client = Client::over(kube::Client::new(service.and_then(read_reply), "default"));
        let patience = PATIENCE.min(deadline.saturating_duration_since(Instant::now()) / 2);
        let answer = tokio::select! {
            biased;
            answer = timeout_at(Instant::now() + patience, request(&client)) => answer.ok(),
            () = self.falls_silent() => None,
        };
        let answer = answer.filter(|answer| match answer {
            Ok(_) => true,
            Err(error) => is_about_the_object(error),
        });
        self.has_failed.fetch_or(answer.is_none(), Ordering::Relaxed);
        answer
    }

    async fn falls_silent(&self) {
        loop {
            sleep(PROBE_PAUSE).await;
            let mut probe = Request::new(Body::empty());
            *probe.uri_mut() = http::Uri::from_static(PROBE);
            if !matches!(timeout(PROBE_DEADLINE, send(self.socket.clone(), probe)).await, Ok(Ok(_)))
            {
                return;
            }
        }
    }
}

/// Whether another connection would get the same answer.
fn is_about_the_object(error: &Error) -> bool {
    matches!(error.status(), Some(StatusCode::NOT_FOUND | StatusCode::CONFLICT))
}

async fn send(socket: PathBuf, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
    let stream = UnixStream::connect(socket).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}
