//! The HTTP server behind probes and metrics: one short request on each connection.
//!
//! It is a loop over hyper's `serve_connection` because `axum::serve` has neither a deadline nor a
//! cap on connections, and these ports may be open to the node's network.
//!
//! [`Socket`] is its sibling for the programs of the node, whose requests have a body.

mod reply;
mod socket;

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use hyper::Request;
pub use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

pub use self::reply::Reply;
use self::socket::ACCEPT_RETRY;
pub use self::socket::{Asked, Socket};

/// Further clients wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);

/// Answers each request with what `respond` gives for its path, until the future is dropped.
///
/// `respond` runs on the caller's runtime, so a process whose thread is stuck fails its probes.
pub async fn serve(listener: TcpListener, respond: impl Fn(&str) -> Reply + Send + Sync + 'static) {
    serve_async(listener, move |path| ready(respond(path))).await;
}

/// The same for answers that take time. One that is not ready after five seconds is dropped.
pub async fn serve_async<F>(
    listener: TcpListener,
    respond: impl Fn(&str) -> F + Send + Sync + 'static,
) where
    F: Future<Output = Reply> + Send + 'static,
{
    let respond = Arc::new(respond);
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        let respond = respond.clone();
        tokio::spawn(async move {
            // A client that is too slow, or that speaks no HTTP, is simply hung up on.
            let _ = timeout(REQUEST_DEADLINE, answer(stream, &*respond)).await;
            drop(slot);
        });
    }
}

async fn answer<F: Future<Output = Reply>>(
    stream: TcpStream,
    respond: &impl Fn(&str) -> F,
) -> hyper::Result<()> {
    let service = service_fn(|request: Request<_>| {
        let reply = respond(request.uri().path());
        async { Ok::<_, Infallible>(reply.await.0) }
    });
    http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::Instant;

    use super::*;

    /// A server that answers with the path that was asked for.
    async fn echo() -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, |path| Reply::text(StatusCode::NOT_FOUND, path)));
        address
    }

    async fn ask(address: SocketAddr, request: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.shutdown().await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    }

    #[tokio::test]
    async fn a_request_gets_the_reply_for_its_path() {
        let address = echo().await;
        for request in ["GET /a?b HTTP/1.1\r\nHost: test\r\n\r\n", "GET /a HTTP/1.0\n\n"] {
            let reply = ask(address, request).await;
            assert!(
                reply.contains(" 404 Not Found\r\n") && reply.ends_with("\r\n\r\n/a"),
                "{reply}"
            );
        }
        assert!(ask(address, "not http\r\n\r\n").await.contains(" 400 Bad Request"));
    }

    #[tokio::test]
    async fn silent_clients_hold_their_slots_only_until_the_deadline() {
        let (address, start) = (echo().await, Instant::now());
        let mut silent = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            silent.push(TcpStream::connect(address).await.unwrap());
        }
        let reply = timeout(4 * REQUEST_DEADLINE, ask(address, "GET /a HTTP/1.0\r\n\r\n")).await;
        assert!(reply.unwrap().ends_with("/a"));
        assert!(start.elapsed() >= REQUEST_DEADLINE);
    }
}
