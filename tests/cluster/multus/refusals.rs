//! What is refused before any delegate runs.

use ferrule_lab::{Lab, nad};
use serde_json::json;

use crate::rig::*;

#[test]
#[ignore = "needs the lab: make test"]
fn what_cannot_work_is_refused_in_one_line_before_anything_is_attached() {
    let lab = Lab::api();
    let rig = Rig::native(&lab).with(json!({"namespaceIsolation": true}));
    let mut broken = nad("broken", None, &json!({}));
    broken["spec"]["config"] = json!("{\n\"type\": \"scripted\",\n}");
    let mut objects = vec![
        nad("plain", None, &scripted("plain", "1.0.0")),
        nad("vf", Some("example.com/vf"), &scripted("vf", "1.0.0")),
        nad("future", None, &scripted("future", "9.0.0")),
        nad("absent", None, &json!({"type": "absent"})),
        nad("escape", None, &json!({"type": "../bin/scripted"})),
        nad("loop", None, &json!({"plugins": [{"type": "scripted"}, {"type": "multus"}]})),
        nad("alias", None, &json!({"type": "alias"})),
        broken,
        in_namespace("kube-public", nad("private", None, &scripted("private", "1.0.0"))),
        annotated(idle_pod("swap", ""), DEFAULT_NETWORK, "kube-public/private"),
        idle_pod("good", "plain"),
    ];
    let deep = format!(
        r#"[{{"name":"plain","cni-args":{}1{}}}]"#,
        r#"{"a":"#.repeat(5000),
        "}".repeat(5000)
    );
    let huge = "plain,".repeat(15_000);
    let cases: &[(&str, &str, u32, &[&str])] = &[
        ("short", "plain,vf,vf", 7, &["default/vf", "has 1 for the 2", "`example.com/vf: 2`"]),
        ("forgot", "vf", 7, &["default/vf", "`example.com/vf: 1`", "resources.limits"]),
        (
            "thief",
            r#"[{"name":"plain","deviceID":"0000:00:00.1"}]"#,
            7,
            &["not a free device of this pod"],
        ),
        (
            "typo",
            "plain,plane",
            7,
            &["cannot find a network-attachment-definition (plane) in namespace (default)"],
        ),
        ("nosy", "kube-public/private", 7, &["namespace isolation", "globalNamespaces"]),
        ("broken", "broken", 6, &["default/broken", "spec.config", "trailing comma at line 3"]),
        ("future", "future", 1, &["default/future", "9.0.0"]),
        ("absent", "absent", 999, &["failed to find plugin \"absent\" in path [/run/work/bin"]),
        ("escape", "escape", 7, &["invalid plugin type"]),
        ("loop", "loop", 7, &["default/loop", "cannot delegate to itself"]),
        ("alias", "alias", 7, &["cannot delegate to itself"]),
        ("clash", "plain@net2,plain", 7, &["would both be interface net2"]),
        ("taken", "plain@lo", 7, &["interface name lo already exists"]),
        (
            "ecmp",
            r#"[{"name":"plain","default-route":["198.51.100.1","198.51.100.2"]}]"#,
            7,
            &["at most one IPv4"],
        ),
        (
            "inject",
            r#"[{"name":"plain","ips":["198.51.100.2;K8S_POD_NAME=x"]}]"#,
            7,
            &[NETWORKS, "[0].ips"],
        ),
        ("climb", r#"[{"name":"../../secrets/x"}]"#, 7, &["invalid network name"]),
        ("deep", &deep, 6, &["nested deeper than 64 levels"]),
        ("huge", &huge, 7, &["limit of 65536 bytes"]),
    ];
    objects.extend(cases.iter().map(|(name, networks, ..)| idle_pod(name, networks)));
    lab.apply(&objects);
    rig.sh(&format!("ln -s {} bin/alias", ferrule_lab::quote(&rig.binary)));
    rig.fails("ADD", "short", 11, &["cannot learn the pod's devices", "kubeletDir"]);
    give_devices(&lab, &rig, "short", &["0000:03:02.0"]);

    for (pod, _, code, parts) in cases {
        let message = rig.fails("ADD", pod, *code, parts);
        assert!(
            message.starts_with(&format!("pod default/{pod}: ")) && message.len() < 300,
            "{message}"
        );
    }
    assert!(events(&lab, "typo")[0].starts_with("NoNetworkFound: cannot find"));
    rig.fails("ADD", "swap", 7, &[DEFAULT_NETWORK, "namespace isolation"]);
    rig.fails("ADD", "deleted", 3, &["pod not found"]);
    Rig { args: ";K8S_POD_UID=older".into(), ..rig.clone() }.fails(
        "ADD",
        "good",
        3,
        &["expected pod UID \"older\""],
    );
    rig.offline().fails("ADD", "good", 7, &["/run/work/no-such-kubeconfig"]);
    for (keys, code, part) in [
        (json!({"delegates": []}), 7, "\"delegates\" or \"clusterNetwork\""),
        (json!({"delegates": [{"type": "scripted"}]}), 7, "needs a \"name\""),
        (json!({"delegates": [rig.config]}), 7, "cannot delegate to itself"),
        (json!({"namespaceIsolation": "perhaps"}), 7, "namespaceIsolation: expected true or false"),
        (
            json!({"clusterNetwork": "nowhere"}),
            7,
            "no config in /run/work/conf has the name \"nowhere\"",
        ),
        (json!({"cniVersion": "2.0.0"}), 1, "incompatible CNI versions"),
    ] {
        rig.with(keys).fails("ADD", "good", code, &[part]);
    }
    assert_eq!(rig.trace(), "");
    rig.assert_nothing_left();
}
