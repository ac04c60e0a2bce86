//! Switching between Go's multus and ours with pods attached.

use ferrule_lab::{Lab, nad, peers};
use serde_json::{Value, json};

use crate::rig::*;

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn each_undoes_the_others_add_with_the_calls_that_go_would_make() {
    let lab = Lab::api();
    let ours = Rig::native(&lab)
        .with(json!({"cniVersion": "1.0.0", "delegates": [scripted("cluster", "1.0.0")]}));
    let go = Rig { binary: peers().join("multus").display().to_string(), ..ours.clone() };
    let list = json!({"cniVersion": "1.0.0", "plugins": [
        {"type": "scripted", "own": {"key": 1}, "capabilities": {"mac": true, "ips": true}}, {"type": "chained"},
    ]});
    let networks = json!([
        {"name": "list", "interface": "data7", "mac": "02:00:00:00:00:01", "ips": ["198.51.100.17/24"], "cni-args": {"a": 1}},
        {"name": "single"},
    ]);
    lab.apply(&[
        nad("list", None, &list),
        nad("single", None, &scripted("own-name", "1.0.0")),
        idle_pod("web", networks),
    ]);

    let cycle = |adds: &Rig, deletes: &Rig| {
        // Go gives up on the API server after 250 ms.
        adds.host.until(&adds.command("ADD", "web"));
        let status =
            lab.get("pod/web")["metadata"]["annotations"]["k8s.v1.cni.cncf.io/network-status"]
                .clone();
        deletes.ok("DEL", "web");
        deletes.assert_nothing_left();
        let essence = |mut call: Value| {
            // Go leaves out an empty `dns`, and repeats pairs in CNI_ARGS.
            call["config"]
                .get_mut("prevResult")
                .and_then(Value::as_object_mut)
                .map(|result| result.remove("dns"));
            json!([call["verb"], call["type"], call["ifname"], call["config"]])
        };
        (status, ours.calls().into_iter().map(essence).collect::<Vec<_>>())
    };
    let reference = cycle(&go, &go);
    assert_eq!(reference.1.len(), 8);
    assert_eq!(cycle(&go, &ours), reference);
    assert_eq!(cycle(&ours, &go), reference);

    // Go finishes what our DEL could not, under the right interface name.
    ours.ok("ADD", "web");
    ours.write("on.DEL.net2", "fail 11 busy");
    ours.fails("DEL", "web", 11, &["net2"]);
    ours.sh("rm on.*; : >calls");
    go.ok("DEL", "web");
    assert_eq!(ours.trace(), "DEL net2");
    // Go leaves our mark that the sandbox has ended. Unlike a runtime, this test uses the ID again.
    ours.ok("DEL", "web");
    ours.calls();
    ours.assert_nothing_left();

    // Go's records do not name their config, so our GC cannot tell that the list covers them.
    go.host.until(&go.command("ADD", "web"));
    ours.calls();
    ours.with(json!({"cniVersion": "1.1.0", "cni.dev/valid-attachments": []})).ok("GC", "web");
    assert_eq!(ours.trace(), "");
    ours.ok("DEL", "web");
    assert_eq!(ours.trace(), "DEL net2, DEL data7, DEL data7, DEL eth0");
    ours.assert_nothing_left();
}
