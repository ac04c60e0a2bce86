//! Answers the kubelet's probes. It shares the installer's thread, so a stuck installer fails them.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::State;

const REQUEST_LIMIT: Duration = Duration::from_secs(5);
const MAX_REQUEST: u64 = 8 << 10;
/// After a failed accept, such as for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn serve(listener: TcpListener, state: watch::Receiver<State>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let state = state.borrow().clone();
                tokio::spawn(tokio::time::timeout(REQUEST_LIMIT, answer(stream, state)));
            }
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn answer(mut stream: TcpStream, state: State) -> std::io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection.
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let status = match request.split(' ').nth(1) {
        Some("/healthz") => "200 OK",
        Some("/readyz") if matches!(state, State::Serving(_)) => "200 OK",
        Some("/readyz") => "503 Service Unavailable",
        _ => "404 Not Found",
    };
    let body = format!("{state}\n");
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await
}
