//! An API server that is busy, failing or behind a proxy.

use std::process::Command;
use std::time::{Duration, Instant};

use ferrule_link::Netns;
use ferrule_multus::NETWORK_STATUS_ANNOTATION;
use serde_json::json;

use crate::node::{Node, POD};
use crate::server::{Server, pod};

#[test]
fn reads_and_writes_outlast_429_and_5xx() {
    let node = Node::new();
    let (mut reads, mut writes) = (vec![500, 429], vec![503, 429]);
    let server = Server::start(move |request| match &request[..3] {
        "GET" => (reads.pop().unwrap_or(200), pod("")),
        "PUT" => (writes.pop().unwrap_or(200), json!({})),
        _ => (201, json!({})),
    });
    node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap();
    let writes = server.requests("PUT /api/v1/namespaces/ns/pods/pod/status");
    assert_eq!((server.requests("GET").len(), writes.len()), (3, 3));
    let status = writes[2]["metadata"]["annotations"][NETWORK_STATUS_ANNOTATION].as_str().unwrap();
    assert!(status.contains("192.0.2.5"), "{status}");
}

#[test]
fn a_restarted_servers_403_is_outlasted_and_retry_after_is_obeyed() {
    let pause = Duration::from_millis(1500);
    for (status, body, most) in
        [(403, json!({}), 10), (429, json!({"details": {"retryAfterSeconds": 2}}), 2)]
    {
        let (node, mut first) = (Node::new(), None);
        let server = Server::start(move |_| match first.get_or_insert_with(Instant::now) {
            first if first.elapsed() < pause => (status, body.clone()),
            _ => (200, pod("")),
        });
        node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap();
        assert!((2..=most).contains(&server.requests("GET").len()), "{status}");
    }
}

#[test]
fn a_status_write_may_take_as_long_as_a_dead_webhook_does() {
    let node = Node::new();
    let server = Server::start(|request| {
        if request.starts_with("PUT") {
            std::thread::sleep(Duration::from_millis(10_500));
        }
        (200, pod(""))
    });
    node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap();
    assert_eq!(server.requests("PUT").len(), 1);
}

#[test]
fn an_event_names_its_pod_and_its_sender() {
    let node = Node::new();
    let server = Server::start(|_| (200, pod("")));
    node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap();
    let [event] = &server.requests("POST /api/v1/namespaces/ns/events")[..] else { panic!() };
    let (name, time) = (&event["metadata"]["name"], &event["firstTimestamp"]);
    assert!(name.as_str().unwrap().starts_with("pod.") && time.is_string(), "{event}");
    let expected = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": name},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": "ns", "name": "pod", "uid": "u"},
        "type": "Normal", "reason": "AddedInterface", "message": "Add eth0 [192.0.2.5/24] from cluster",
        "source": {"component": "multus"}, "reportingComponent": "multus",
        "firstTimestamp": time, "lastTimestamp": time, "count": 1,
    });
    assert_eq!(*event, expected);
}

#[test]
fn a_lasting_refusal_is_asked_with_backoff_and_then_named() {
    for (method, status, cause) in [
        ("GET", 503, "503 Service Unavailable: unwell"),
        ("PUT", 429, "429 Too Many Requests: unwell"),
        ("PUT", 409, "another writer keeps changing the pod"),
        ("PUT", 404, "answers 404 for its status"),
    ] {
        let node = Node::new();
        let server = Server::start(move |request| match request.starts_with(method) {
            true => (status, json!({"message": "unwell"})),
            false => (200, pod("")),
        });
        let config = node.config_for(&server, json!({"apiTimeout": 2}));
        let message = node.call("ADD", POD, &config).unwrap_err();
        // On a busy machine the last attempt may run into the deadline.
        assert!(message.contains(cause) || message.ends_with("no answer"), "{message}");
        let attempts = server.requests(method).len();
        assert!((2..=8).contains(&attempts), "{status}: {attempts} attempts");
        assert!(!node.path("state/pod").exists());
    }
}

#[test]
fn a_proxy_applies_except_to_no_proxy_and_to_the_node_itself() {
    const REMOTE: &str = "192.0.2.1";
    let in_own_namespace = || {
        let script = format!("ip link set lo up && ip address add {REMOTE}/32 dev lo");
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
        for (host, scheme, no_proxy, is_proxied) in [
            (REMOTE, "http://", "", true),
            (REMOTE, "", "", true),
            (REMOTE, "http://", "localhost,10.0.0.0/8,", true),
            (REMOTE, "http://", "localhost,10.0.0.0/99,192.0.2.0/24,", false),
            ("127.0.0.1", "http://", "", false),
        ] {
            let [server, proxy] =
                [host, "127.0.0.1"].map(|host| Server::start_on(host, |_| (200, pod(""))));
            let mut node = Node::new();
            node.env.push(("HTTP_PROXY", format!("{scheme}{}", proxy.address)));
            node.env.push(("NO_PROXY", no_proxy.into()));
            node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap();
            let tunnels = proxy.requests(&format!("CONNECT {}", server.address));
            assert_eq!(
                (!tunnels.is_empty(), server.requests("").is_empty()),
                (is_proxied, is_proxied),
                "{host} {scheme} {no_proxy}"
            );
        }
    };
    Netns::anonymous().unwrap().run(in_own_namespace).unwrap();
}
