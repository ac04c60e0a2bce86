//! An operator's client against a scripted server. multus's tests cover the retrying one.

use std::sync::Mutex;

use ferrule_http::Reply;
use ferrule_k8s::{Client, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// The server expects requests for these paths in this order, and gives these answers.
async fn client(script: Vec<(&'static str, u16, Value)>) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let script = Mutex::new(script.into_iter());
    tokio::spawn(ferrule_http::serve(listener, move |path| {
        let (expected, status, body) = script.lock().unwrap().next().unwrap();
        assert_eq!(path, expected);
        Reply::text(status.try_into().unwrap(), body.to_string())
    }));
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    Client::from_kubeconfig(file.path()).unwrap()
}

#[tokio::test]
async fn a_list_of_pods_follows_its_pages_and_asks_again_for_one_that_is_too_large() {
    let pod = |name, deleted| {
        json!({
            "metadata": {"namespace": "ns", "name": name, "deletionTimestamp": deleted},
            "spec": {"nodeName": "n1", "containers": []},
            "status": {"phase": "Running", "podIPs": [{"ip": "192.0.2.5"}]},
        })
    };
    let first = [pod("runs", None)];
    let last = [pod("ends", Some("2020-01-01T00:00:00Z"))];
    let client = client(vec![
        ("/api/v1/pods", 200, json!({"padding": " ".repeat(4 << 20)})),
        ("/api/v1/pods", 200, json!({"metadata": {"continue": "more"}, "items": first})),
        ("/api/v1/pods", 200, json!({"metadata": {"continue": ""}, "items": last})),
    ]);
    let mut pods = Vec::new();
    client.await.each_pod("a=b", |pod| pods.push(pod)).await.unwrap();
    let lines: Vec<_> = pods
        .iter()
        .map(|pod| format!("{pod} {} {} {:?}", pod.node, pod.is_running, pod.addresses))
        .collect();
    assert_eq!(lines, ["ns/runs n1 true [192.0.2.5]", "ns/ends n1 false [192.0.2.5]"]);
}

#[tokio::test]
async fn a_definition_lends_its_name_to_its_config_or_has_none() {
    let annotations = json!({"k8s.v1.cni.cncf.io/resourceName": " a.io/vf "});
    let items = json!([
        {"metadata": {"name": "a", "annotations": annotations}, "spec": {"config": r#"{"type": "t"}"#}},
        {"metadata": {"name": "blank"}, "spec": {"config": " "}},
        {"metadata": {"name": "bare"}},
    ]);
    let path = "/apis/k8s.cni.cncf.io/v1/network-attachment-definitions";
    let client = client(vec![(path, 200, json!({"items": items}))]).await;
    let mut all = Vec::new();
    client.each_definition(|definition| all.push(definition)).await.unwrap();
    let [full, blank, bare] = &all[..] else { panic!("not three") };
    assert_eq!(full.resource.as_deref(), Some("a.io/vf"));
    assert_eq!(full.network().unwrap().unwrap().name, "a".parse().ok());
    assert_eq!((blank.network(), bare.network()), (Ok(None), Ok(None)));
}

#[tokio::test]
async fn absence_is_none_and_a_refusal_keeps_its_status() {
    let path = "/api/v1/namespaces/ns/pods/web";
    let answer = |code| (path, code, json!({"code": code, "message": "no"}));
    let definition = "/apis/k8s.cni.cncf.io/v1/namespaces/ns/network-attachment-definitions/a";
    let absent =
        [definition, "/api/v1/namespaces/ns/configmaps/a"].map(|path| (path, 404, json!({})));
    let client = client([absent, [answer(404), answer(403)]].concat()).await;
    assert!(client.definition("ns", "a").await.unwrap().is_none());
    assert!(client.config_map_entry("ns", "a", "key").await.unwrap().is_none());
    assert!(client.pod("ns", "web").await.unwrap().is_none());
    let error = client.pod("ns", "web").await.unwrap_err();
    assert_eq!(error.status(), Some(StatusCode::FORBIDDEN));
    assert_eq!(error.to_string(), "403 Forbidden: no");
}

#[tokio::test]
async fn a_pod_is_created_listed_and_deleted_with_all_its_fields() {
    let path = "/api/v1/namespaces/ns/pods";
    let pod =
        json!({"metadata": {"uid": "u"}, "spec": {"newer": [1]}, "status": {"phase": "Failed"}});
    let all = json!({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": [pod]});
    let client =
        client(vec![(path, 201, pod.clone()), (path, 200, all.clone()), (path, 200, all)]).await;
    assert_eq!(client.create_pod("ns", pod.clone()).await.unwrap(), pod);
    assert_eq!(client.labelled_pods("ns", "a=b").await.unwrap(), [pod]);
    client.delete_pods("ns", "a=b").await.unwrap();
}
