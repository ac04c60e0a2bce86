//! DEL after a killed ADD, and GC on a store that two configs share.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use ferrule_link::Netns;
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
    for calls in [all, all, all, "DEL attached", "DEL attached"] {
        node.call("DEL", "", &config).unwrap_err();
        assert_eq!(node.calls(), calls);
    }
    node.noting("attached", "");
    node.call("DEL", "", &config).unwrap();
    assert!(!node.path("state/pod").exists());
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
