//! The daemon follows a running pod's annotation by itself.

use std::time::{Duration, Instant};

use ferrule_lab::{Lab, nad, wait_for};
use serde_json::json;

use crate::daemon::*;
use crate::rig::*;

#[test]
#[ignore = "needs the lab: make test"]
fn an_edit_changes_all_that_it_asks_or_nothing() {
    let lab = Lab::api();
    let keys = json!({"hotPlug": true, "namespaceIsolation": true, "defaultNetworks": ["given"]});
    let daemon = Daemon::start(&lab, keys);
    let rig = &daemon.rig;
    let definition = |name, resource| nad(name, resource, &scripted(name, "1.0.0"));
    lab.apply(&[
        node(),
        definition("a", None),
        definition("b", None),
        definition("vf", Some("example.com/vf")),
        in_namespace("kube-system", definition("given", None)),
        local_pod("web", "vf"),
    ]);
    give_devices(&lab, rig, "web", &["0000:00:01.0", "0000:00:02.0"]);
    rig.ok("ADD", "web");
    assert_eq!(rig.trace(), "ADD eth0, ADD net1, ADD net2");

    let interfaces = || column(&lab.network_status("web"), "interface");
    let has = |expected: &str| {
        let expected = json!(Vec::from_iter(expected.split(' ')));
        wait_for(&format!("the interfaces {expected}"), || {
            (interfaces() == expected).then_some(())
        });
    };
    let told = |reason: &str, part: &str| {
        let fits = |event: &String| event.starts_with(reason) && event.contains(part);
        wait_for(&format!("{reason} with {part}"), || {
            events(&lab, "web").iter().any(fits).then_some(())
        });
    };

    edit(&lab, "web", "vf, a, vf@data7");
    let start = Instant::now();
    has("eth0 net1 net2 net3 data7");
    assert!(start.elapsed() < Duration::from_secs(2), "{:?}", start.elapsed());
    told("AddedInterface", "Add data7");
    let calls = rig.calls();
    assert_eq!(trace(&calls), "ADD net3, ADD data7");
    assert_eq!(calls[1]["config"]["deviceID"], "0000:00:02.0");

    // A removal goes by the record, so it needs no definition.
    lab.kubectl("delete nad a");
    edit(&lab, "web", "vf, vf@data7");
    has("eth0 net1 net2 data7");
    told("RemovedInterface", "Remove net3 from default/a");
    assert_eq!(rig.trace(), "DEL net3");

    for (networks, cause) in [
        ("b, kube-system/given@x", "namespace isolation"),
        ("b, a", "cannot find"),
        ("vf, vf@data7, vf", "example.com/vf: 3"),
        ("vf, b@data7", "has that interface"),
        ("[", "annotation"),
    ] {
        edit(&lab, "web", networks);
        told("FailedAddingInterface", cause);
    }
    assert_eq!(rig.trace(), "");
    rig.write("on.ADD.bad2", "fail 7 refused");
    edit(&lab, "web", "b@good1, b@bad2");
    told("FailedAddingInterface", "refused");
    edit(&lab, "web", "vf, vf@data7");
    assert!(rig.trace().starts_with("ADD good1, ADD bad2, DEL bad2, DEL good1"));
    has("eth0 net1 net2 data7");

    // A plug that is killed is undone and made again, by the next daemon.
    rig.write(
        "on.ADD.slow3",
        format!("cd {}; rm on.ADD.slow3; kill -KILL $(<daemon.pid) $PPID; sleep 60", rig.dir),
    );
    edit(&lab, "web", "vf, vf@data7, b@slow3");
    rig.host.until(&format!("[ ! -e {}/on.ADD.slow3 ]", rig.dir));
    daemon.run();
    has("eth0 net1 net2 data7 slow3");
    assert!(rig.trace().ends_with("ADD slow3, DEL slow3, ADD slow3"));

    // A removal that fails is tried again.
    rig.write("on.DEL.net2", "fail 11 busy");
    edit(&lab, "web", "b@slow3");
    told("FailedRemovingInterface", "busy");
    has("eth0 net1 net2 slow3");
    // It may be half gone, so to want it again is to get it anew.
    edit(&lab, "web", "b@slow3, vf");
    rig.sh("rm on.DEL.net2");
    rig.host.until(&format!(
        "tail -2 {}/calls | jq -r '.verb + .ifname' | xargs | grep -x 'DELnet2 ADDnet2'",
        rig.dir
    ));
    edit(&lab, "web", "b@slow3");
    has("eth0 net1 slow3");

    rig.calls();
    rig.ok("DEL", "web");
    assert_eq!(rig.trace(), "DEL slow3, DEL net1, DEL eth0");
    rig.assert_nothing_left();
    remove_node(&lab);
}
