//! CHECK, STATUS and GC.

use ferrule_lab::{Lab, nad};
use serde_json::{Value, json};

use crate::rig::*;

#[test]
#[ignore = "needs the lab: make test"]
fn check_status_and_gc_cover_every_network_whose_version_has_them() {
    let lab = Lab::api();
    let rig = Rig::native(&lab);
    let twin = |which: &str| json!({"cniVersion": "1.1.0", "name": "shared", "type": "scripted", "twin": which});
    let unchecked = json!({"cniVersion": "1.1.0", "disableCheck": true, "disableGC": true, "plugins": [{"type": "scripted"}]});
    lab.apply(&[
        nad("a", None, &twin("a")),
        nad("b", None, &twin("b")),
        nad("old", None, &scripted("old", "0.3.1")),
        nad("unchecked", None, &unchecked),
        idle_pod("one", "a,old,unchecked"),
        idle_pod("two", "old,b"),
        idle_pod("dead", r#"[{"name":"a","cni-args":{"pod":"dead"}},{"name":"old"}]"#),
        idle_pod("foreign", "a@data4"),
    ]);
    for pod in ["one", "two", "dead"] {
        rig.ok("ADD", pod);
    }
    rig.with(json!({"name": "another-multus"})).ok("ADD", "foreign");
    rig.calls();
    let rig = rig.offline();

    rig.ok("CHECK", "one");
    let calls = rig.calls();
    assert_eq!(trace(&calls), "CHECK eth0, CHECK net1");
    assert_eq!(calls[1]["config"]["prevResult"]["ips"][0]["address"], "198.51.100.11/24");
    rig.write("on.CHECK.net1", "fail 123 drifted");
    rig.ok("CHECK", "one");
    rig.with(json!({"strictCheck": true})).fails("CHECK", "one", 123, &["default/a", "drifted"]);
    rig.fails("CHECK", "stranger", 3, &["has not attached"]);

    rig.calls();
    rig.ok("STATUS", "one");
    rig.with(json!({"delegates": [scripted("cluster", "1.0.0")]})).ok("STATUS", "one");
    assert_eq!(rig.trace(), "STATUS ");
    rig.write("on.STATUS.", "fail 51 degraded");
    rig.fails("STATUS", "one", 51, &["cluster", "degraded"]);

    rig.fails("GC", "one", 7, &["cni.dev/valid-attachments"]);
    let attachment =
        |container: &str, ifname: &str| json!({"containerID": container, "ifname": ifname});
    let valid = ["one", "two", "older-than-multus"].map(|container| attachment(container, "eth0"));
    let gc = rig.with(json!({"cni.dev/valid-attachments": valid}));
    rig.calls();
    gc.ok("GC", "one");
    let calls = rig.calls();
    assert_eq!(trace(&calls), "DEL net2, DEL net1, DEL eth0, GC , GC , GC ");
    for call in &calls[..3] {
        assert_eq!((text(&call["container"]), text(&call["netns"])), ("dead", "/run/netns/rig"));
        assert!(text(&call["args"]).ends_with("K8S_POD_NAME=dead"));
    }
    let spared =
        |call: &Value| call["config"]["cni.dev/valid-attachments"].as_array().unwrap().clone();
    assert!(
        valid
            .iter()
            .chain([&attachment("foreign", "eth0")])
            .all(|live| spared(&calls[3]).contains(live))
    );
    for call in &calls[4..] {
        let mut secondary = spared(call);
        secondary.retain(|attachment| attachment["ifname"] != "eth0");
        assert_eq!(
            secondary,
            [attachment("foreign", "data4"), attachment("one", "net1"), attachment("two", "net2")]
        );
    }
    assert_eq!(rig.sh("ls state | xargs"), "foreign one results two");

    // GC stands back while an ADD is in flight, since the runtime's list may be older than that.
    let adding = rig.with(json!({"kubeconfig": ""}));
    rig.write("on.ADD.eth0", format!("{} >$work/gc.out || true", gc.command("GC", "one")));
    adding.ok("ADD", "young");
    assert!(rig.sh("cat gc.out").contains(r#""code":11"#));

    // A namespace's path may be another sandbox's by now.
    rig.sh("ip netns add held; ip netns delete rig; touch /run/netns/rig; mount --bind /run/netns/held /run/netns/rig; : >calls");
    rig.with(json!({"cni.dev/valid-attachments": null})).ok("GC", "one");
    let calls = rig.calls();
    assert_eq!(calls.iter().filter(|call| call["verb"] == "DEL" && call["netns"] == "").count(), 8);
    rig.ok("DEL", "foreign");
    rig.assert_nothing_left();
}
