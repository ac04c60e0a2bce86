//! A server on a Unix socket that only its own user can reach.

use std::convert::Infallible;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::reply::Reply;

/// Accepting fails while descriptors are short.
pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// Further clients wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 512;
/// A CNI config of 1 MiB in base64, with its variables.
const MAX_BODY_BYTES: usize = 2 << 20;
const MAX_BUFFER_BYTES: usize = 16 << 10;
/// For a request's head, and again for its body.
const READ_DEADLINE: Duration = Duration::from_secs(10);
/// The kubelet gives a sandbox no longer.
const ANSWER_DEADLINE: Duration = Duration::from_secs(240);

/// A request that has been read whole.
#[derive(Debug)]
#[non_exhaustive]
pub struct Asked {
    /// In upper case.
    pub method: String,
    /// The path, with the query if there is one.
    pub target: String,
    /// At most 2 MiB.
    pub body: Vec<u8>,
}

/// A socket that is bound.
#[derive(Debug)]
pub struct Socket {
    listener: UnixListener,
    owner: u32,
}

impl Socket {
    /// Takes the place of whatever socket is at `path`, and makes its folder.
    pub fn bind(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
        match fs::remove_file(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, owner: path.metadata()?.uid() })
    }

    /// Answers one request on each connection. An answer is dropped if its client hangs up.
    pub async fn serve<F>(self, respond: impl Fn(Asked) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let respond = Arc::new(respond);
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, _)) = self.listener.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            // Anyone could connect before the file got its mode.
            if !stream.peer_cred().is_ok_and(|peer| peer.uid() == self.owner) {
                continue;
            }
            let respond = respond.clone();
            tokio::spawn(async move {
                let _ =
                    timeout(2 * READ_DEADLINE + ANSWER_DEADLINE, answer(stream, &*respond)).await;
                drop(slot);
            });
        }
    }
}

async fn answer<F: Future<Output = Reply>>(
    stream: UnixStream,
    respond: &impl Fn(Asked) -> F,
) -> hyper::Result<()> {
    let service = service_fn(|request| async {
        let reply = match read(request).await {
            Ok(asked) => timeout(ANSWER_DEADLINE, respond(asked)).await.unwrap_or_else(|_| {
                let message = format!("no answer in {ANSWER_DEADLINE:?}\n");
                Reply::text(StatusCode::GATEWAY_TIMEOUT, message)
            }),
            Err((status, cause)) => Reply::text(status, format!("{cause}\n")),
        };
        Ok::<_, Infallible>(reply.0)
    });
    http1::Builder::new()
        .keep_alive(false)
        .timer(TokioTimer::new())
        .header_read_timeout(READ_DEADLINE)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await
}

async fn read(request: Request<Incoming>) -> Result<Asked, (StatusCode, String)> {
    let (head, body) = request.into_parts();
    match timeout(READ_DEADLINE, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(Asked {
            method: head.method.to_string(),
            target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            body: body.to_bytes().into(),
        }),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is larger than the limit of {MAX_BODY_BYTES} bytes"),
        )),
        Ok(Err(error)) => Err((StatusCode::BAD_REQUEST, error.to_string())),
        Err(_) => Err((
            StatusCode::REQUEST_TIMEOUT,
            format!("the request did not arrive in {READ_DEADLINE:?}"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// What a server that echoes answers to a request that claims `length` bytes and has `body`.
    async fn ask(length: usize, body: &str) -> String {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("new/test.sock");
        let echo = async |Asked { method, target, body }| {
            Reply::text(StatusCode::OK, format!("{method} {target} {}", body.len()))
        };
        tokio::spawn(Socket::bind(&path).unwrap().serve(echo));
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
        let (mut stream, mut reply) = (UnixStream::connect(path).await.unwrap(), String::new());
        let request = format!("POST /a?b HTTP/1.1\r\nContent-Length: {length}\r\n\r\n{body}");
        // The server may hang up before all is sent.
        let _ = stream.write_all(request.as_bytes()).await;
        let _ = stream.read_to_string(&mut reply).await;
        reply
    }

    #[tokio::test]
    async fn a_body_is_read_up_to_the_limit_and_the_deadline() {
        let over = "x".repeat(MAX_BODY_BYTES + 1);
        let (whole, large, slow) =
            tokio::join!(ask(MAX_BODY_BYTES, &over[1..]), ask(over.len(), &over), ask(2, "x"));
        assert!(whole.ends_with("POST /a?b 2097152"), "{whole}");
        assert!(large.contains(" 413 "), "{large}");
        assert!(slow.contains(" 408 "), "{slow}");
    }
}
