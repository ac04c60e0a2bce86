//! The agent's end of a plugin's short cut: one open connection for the requests of all calls.
//!
//! It keeps no object. Each read goes to the API server, so none is ever stale.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use serde_json::json;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

use crate::agent::PROBE;
use crate::client::Client;
use crate::error::{Error, Result};

/// The API server closes a connection that has had no request for 90 seconds.
const WARMING_PERIOD: Duration = Duration::from_secs(60);
/// The bytes of the events that may wait. Beyond that a plugin waits for its own.
const BACKLOG_BYTES: usize = 1 << 20;
/// On a busy node, an event that goes at once takes the processor from the call that made it.
const EVENT_DELAY: Duration = Duration::from_millis(20);
const EVENT_TRIES: usize = 3;
const EVENT_PAUSE: Duration = Duration::from_secs(1);
const EVENT_TIMEOUT: Duration = Duration::from_secs(5);

/// Passes plugins' requests on to the API server.
pub struct Relay {
    program: &'static str,
    kubeconfig: PathBuf,
    /// Emptied to make the next request read the credentials and connect anew.
    client: Mutex<Option<Client>>,
    backlog: Arc<Semaphore>,
    /// Events go one at a time, so that in a burst the requests that pods wait for come first.
    event_turn: Mutex<()>,
}

impl Relay {
    /// Its requests go under the name `program`.
    pub fn new(program: &'static str, kubeconfig: &Path) -> Arc<Self> {
        Arc::new(Self {
            program,
            kubeconfig: kubeconfig.into(),
            client: Mutex::default(),
            backlog: Arc::new(Semaphore::new(BACKLOG_BYTES)),
            event_turn: Mutex::default(),
        })
    }

    /// Keeps the connection open.
    pub async fn keep_warm(self: Arc<Self>) -> Infallible {
        loop {
            let _ = timeout(WARMING_PERIOD, self.send("GET", "/version", Vec::new())).await;
            sleep(WARMING_PERIOD).await;
        }
    }

    /// Returns once the events that were accepted have been sent.
    pub async fn flush(&self) {
        drop(self.event_turn.lock().await);
    }

    /// The status and the JSON that answer a request. An event is accepted at once, and sent later.
    pub async fn answer(
        self: Arc<Self>,
        method: String,
        target: String,
        body: Vec<u8>,
    ) -> (StatusCode, String) {
        if target == PROBE {
            return (StatusCode::OK, String::new());
        }
        let is_event = method == "POST" && target.trim_end_matches('?').ends_with("/events");
        let size = u32::try_from(body.len()).unwrap_or(u32::MAX);
        if is_event && let Ok(room) = self.backlog.clone().try_acquire_many_owned(size) {
            let echo = String::from_utf8_lossy(&body).into_owned();
            tokio::spawn(async move {
                self.send_event(&target, &body).await;
                drop(room);
            });
            return (StatusCode::CREATED, echo);
        }
        match self.send(&method, &target, body).await {
            Ok(text) => (StatusCode::OK, text),
            Err(Error::Refused { status, message, .. }) => {
                (status, json!({"message": message}).to_string())
            }
            Err(error) => {
                (StatusCode::BAD_GATEWAY, json!({"message": error.to_string()}).to_string())
            }
        }
    }

    async fn send_event(&self, target: &str, body: &[u8]) {
        let due = sleep(EVENT_DELAY);
        let _turn = self.event_turn.lock().await;
        due.await;
        for _ in 0..EVENT_TRIES {
            match timeout(EVENT_TIMEOUT, self.send("POST", target, body.to_vec())).await {
                Ok(Err(error)) if error.needs_new_connection() => sleep(EVENT_PAUSE).await,
                _ => return,
            }
        }
    }

    async fn send(&self, method: &str, target: &str, body: Vec<u8>) -> Result<String> {
        let request = Request::builder().method(method).uri(target);
        let request = request.header(CONTENT_TYPE, "application/json").body(body);
        let request = request.map_err(|error| Error::Invalid(error.to_string()))?;
        let client = Client::in_slot(&self.client, self.program, Some(&self.kubeconfig)).await?;
        let answer = client.send(client.kube.request_text(request)).await;
        if answer.as_ref().is_err_and(Error::needs_new_connection) {
            *self.client.lock().await = None;
        }
        answer
    }
}
