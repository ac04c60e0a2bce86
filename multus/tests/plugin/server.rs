//! A scripted API server, which can also play a proxy that has the server behind it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use ferrule_multus::NETWORKS_ANNOTATION;
use serde_json::{Value, json};

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Server {
    /// On loopback. `answer` is given `METHOD path`, and returns a status and a body.
    pub(crate) fn start(answer: impl FnMut(&str) -> (u16, Value) + Send + 'static) -> Self {
        Self::start_on("127.0.0.1", answer)
    }

    pub(crate) fn start_on(
        host: &str,
        mut answer: impl FnMut(&str) -> (u16, Value) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let server = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                while let Some((line, body)) = read_request(&mut stream) {
                    requests.lock().unwrap().push((line.clone(), body));
                    if line.starts_with("CONNECT") {
                        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                        continue;
                    }
                    let (status, body) = answer(&line);
                    let reply = format!("HTTP/1.0 {status} Scripted\r\n\r\n{body}");
                    // The plugin hangs up on an answer that is too long.
                    let _ = stream.get_mut().write_all(reply.as_bytes());
                    break;
                }
            }
        });
        server
    }

    /// The bodies of the requests whose `METHOD path` starts with `prefix`.
    pub(crate) fn requests(&self, prefix: &str) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        let matching = requests.iter().filter(|(line, _)| line.starts_with(prefix));
        matching.map(|(_, body)| body.clone()).collect()
    }
}

fn read_request(stream: &mut BufReader<TcpStream>) -> Option<(String, Value)> {
    let head: Vec<_> =
        stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).ok()?;
    let (line, _version) = head.first()?.rsplit_once(' ')?;
    Some((line.to_owned(), serde_json::from_slice(&body).unwrap_or_default()))
}

/// A pod with this networks annotation.
pub(crate) fn pod(networks: &str) -> Value {
    let metadata = json!({"name": "pod", "namespace": "ns", "uid": "u", "annotations": {NETWORKS_ANNOTATION: networks}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}, "status": {}})
}
