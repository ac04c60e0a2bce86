//! DEL that fails or follows a killed ADD, and GC on a store that two configs share.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use ferrule_link::Netns;
use ferrule_multus::Store;
use serde_json::{Value, json};

use crate::node::Node;

fn config(node: &Node, plugins: &[&str], mut keys: Value) -> String {
    let delegate = |name| json!({"cniVersion": "1.0.0", "name": name, "type": name});
    keys["delegates"] = plugins.iter().map(delegate).collect();
    node.config(keys)
}

#[test]
fn after_a_killed_add_only_a_delegate_that_attached_is_retried_for_ever() {
    let node = Node::new();
    let failing = r#"[ "$CNI_COMMAND" = ADD ] || exit 1"#;
    node.noting("attached", failing);
    let kill = r#"sleep 100 & echo $! >"$0.child"; kill -KILL $PPID; wait"#;
    node.noting("killed", &format!("{failing}; {kill}"));
    node.noting("unreached", failing);
    let config = config(&node, &["attached", "killed", "unreached"], json!({}));
    assert_eq!(node.call("ADD", "", &config).unwrap_err(), "signal: 9 (SIGKILL)");
    assert_eq!(node.calls(), "ADD attached, ADD killed");

    // The delegate's own child dies with multus. A zombie has no descriptors.
    let child = fs::read_to_string(node.path("killed.child")).unwrap();
    let start = Instant::now();
    while Path::new(&format!("/proc/{}/fd/1", child.trim())).exists() {
        assert!(start.elapsed() < Duration::from_secs(60), "the child lives on");
        std::thread::sleep(Duration::from_millis(5));
    }

    let all = "DEL unreached, DEL killed, DEL attached";
    for count in 1..=62 {
        let calls = if count <= 60 { all } else { "DEL attached" };
        assert_eq!(node.call("DEL", "", &config).is_ok(), count >= 3, "DEL {count}");
        assert_eq!(node.calls(), calls);
        assert!(node.path("state/pod").exists());
    }
    node.noting("attached", "");
    node.call("DEL", "", &config).unwrap();
    assert!(!node.path("state/pod").exists());
}

#[test]
fn a_pod_with_no_record_ends_although_its_cluster_network_refuses_del() {
    let node = Node::new();
    node.noting("primary", r#"echo '{"code": 7, "msg": "no"}'; exit 1"#);
    let config = config(&node, &["primary"], json!({}));
    assert_eq!([(); 3].map(|()| node.call("DEL", "", &config).is_ok()), [false, false, true]);
    assert!(node.path("state/pod").exists());
}

#[tokio::test]
async fn an_uninstall_spares_the_cluster_network_only_of_a_pod_that_has_not_ended() {
    for (has_ended, expected) in [(false, ""), (true, "DEL primary")] {
        let node = Node::new();
        node.noting("primary", r#"[ "$CNI_COMMAND" = ADD ] || exit 1"#);
        let config = config(&node, &["primary"], json!({}));
        node.call("ADD", "", &config).unwrap();
        if has_ended {
            node.call("DEL", "", &config).unwrap_err();
        }
        node.noting("primary", "");
        node.calls();
        let store = Store::new(node.path("state"));
        store.release_except(store.records().unwrap().remove(0), "eth0", &[]).await.unwrap();
        assert_eq!(node.calls(), expected);
    }
}

#[test]
fn gc_takes_a_sandbox_that_may_be_another_configs_only_after_a_reboot() {
    for (attached_by, as_upstream, is_spared) in
        [("multus", false, false), ("other", false, true), ("other", true, true)]
    {
        let node = Node::new();
        node.noting("plugin", "");
        node.call("ADD", "", &config(&node, &["plugin"], json!({"name": attached_by}))).unwrap();
        if as_upstream {
            let mut record: Value =
                fs::read_to_string(node.path("state/pod")).unwrap().parse().unwrap();
            record[0].as_object_mut().unwrap().remove("ferrule").unwrap();
            node.write("state/pod", record);
        }
        node.calls();
        let gc = |valid: Value| {
            let keys = json!({"cniVersion": "1.1.0", "cni.dev/valid-attachments": valid});
            node.call("GC", "", &config(&node, &["plugin"], keys)).unwrap();
            node.calls()
        };
        let listed = json!([{"containerID": "pod", "ifname": "eth0"}]);
        if is_spared {
            Netns::unpin(node.path("netns")).unwrap();
            assert_eq!(gc(json!([])), "");
            let record = fs::read_to_string(node.path("state/pod")).unwrap();
            let boot = ferrule_cni::files::boot_id().unwrap();
            node.write("state/pod", record.replace(&boot, "an earlier boot"));
        }
        assert_eq!(gc(listed), "");
        if as_upstream {
            assert_eq!(gc(json!([])), "", "upstream's records name no boot");
            node.call("DEL", "", &config(&node, &["plugin"], json!({}))).unwrap();
        } else {
            assert_eq!(gc(json!([])), "DEL plugin");
        }
        assert!(!node.path("state/pod").exists());
    }
}

#[test]
fn gc_releases_exactly_these_sandboxes() {
    let (this_boot, earlier) = (ferrule_cni::files::boot_id().unwrap(), "earlier".to_owned());
    // The config that attached it, its boot, whether the runtime lists it; whether it is released.
    for (owner, boot, is_listed, is_released) in [
        (Some("multus"), Some(&this_boot), false, true),
        (Some("multus"), Some(&this_boot), true, false),
        (Some("multus"), Some(&earlier), false, true),
        (Some("multus"), Some(&earlier), true, false),
        (Some("other"), Some(&this_boot), false, false),
        (Some("other"), Some(&this_boot), true, false),
        (Some("other"), Some(&earlier), false, true),
        (Some("other"), Some(&earlier), true, false),
        (None, Some(&this_boot), false, false),
        (None, Some(&earlier), false, true),
        (None, None, false, false),
        (None, None, true, false),
    ] {
        // Whether the namespace still has its path counts for nothing.
        for netns in ["netns", "gone"] {
            let node = Node::new();
            node.call("ADD", "", &node.config(json!({}))).unwrap();
            let mut record: Value =
                fs::read_to_string(node.path("state/pod")).unwrap().parse().unwrap();
            let sandbox = &mut record[0]["ferrule"]["sandbox"];
            (sandbox["owner"], sandbox["bootId"]) = (json!(owner), json!(boot));
            sandbox["netns"] = json!(node.path(netns));
            node.write("state/pod", record);
            gc(&node, is_listed).unwrap();
            let row = (owner, boot, is_listed, netns);
            assert_eq!(!node.path("state/pod").exists(), is_released, "{row:?}");
        }
    }
}

#[test]
fn gc_removes_a_torn_record_with_nothing_to_undo_unless_it_is_listed() {
    for is_listed in [false, true] {
        let node = Node::new();
        node.write("state/pod", "[{");
        assert_eq!(gc(&node, is_listed).is_err(), is_listed);
        assert_eq!(node.path("state/pod").exists(), is_listed);
    }
}

fn gc(node: &Node, is_listed: bool) -> Result<String, String> {
    let valid = Vec::from_iter(is_listed.then(|| json!({"containerID": "pod", "ifname": "eth0"})));
    let keys = json!({"cniVersion": "1.1.0", "cni.dev/valid-attachments": valid});
    node.call("GC", "", &node.config(keys))
}
