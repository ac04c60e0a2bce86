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
                    let pause = body["details"]["retryAfterSeconds"].as_u64();
                    let header = pause.map(|pause| format!("Retry-After: {pause}\r\n"));
                    let header = header.unwrap_or_default();
                    let reply = format!("HTTP/1.0 {status} Scripted\r\n{header}\r\n{body}");
                    // The plugin hangs up on an answer that is too long.
                    let _ = stream.get_mut().write_all(reply.as_bytes());
                    break;
                }
            }
        });
        server
    }

    /// Has one pod with this networks annotation, and these definitions in its namespace.
    pub(crate) fn with_networks(networks: &str, definitions: Value) -> Self {
        let pod = pod(networks);
        Self::start(move |request| match request.split_once("ns/network-attachment-definitions/") {
            Some((_, name)) if definitions[name].is_null() => {
                (404, json!({"code": 404, "reason": "NotFound"}))
            }
            Some((_, name)) => {
                let spec = json!({"config": definitions[name].to_string()});
                (200, json!({"metadata": {"name": name, "namespace": "ns"}, "spec": spec}))
            }
            None if request.contains("definitions?") => {
                (200, json!({"metadata": {}, "items": [{"metadata": {"namespace": "shared"}}]}))
            }
            None => (200, pod.clone()),
        })
    }

    /// Each event as `reason: message`, sorted.
    pub(crate) fn events(&self) -> Vec<String> {
        let line = |event: &Value| {
            ["reason", "message"].map(|key| event[key].as_str().unwrap()).join(": ")
        };
        let mut events: Vec<_> = self.requests("POST").iter().map(line).collect();
        events.sort();
        events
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
