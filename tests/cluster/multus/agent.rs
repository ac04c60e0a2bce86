//! The daemon's socket, and pods that do not depend on it.

use std::time::{Duration, Instant};

use ferrule_lab::{Lab, nad, wait_for};
use serde_json::{Value, json};

use crate::daemon::*;
use crate::rig::*;

#[test]
#[ignore = "needs the lab: make test"]
fn pods_start_and_end_whatever_becomes_of_the_daemon_and_nothing_is_stale() {
    let lab = Lab::api();
    let daemon = Daemon::start(&lab, json!({}));
    let rig = &daemon.rig;
    let mut round = 0;
    let mut cycle = |rig: &Rig| {
        round += 1;
        let ifname = format!("data{round}");
        let config = json!({"cniVersion": "1.0.0", "type": "scripted", "round": round});
        lab.apply(&[nad("second", None, &config), idle_pod("web", format!("second@{ifname}"))]);
        let start = Instant::now();
        rig.ok("ADD", "web");
        rig.ok("DEL", "web");
        let time = start.elapsed();
        assert!(time < Duration::from_secs(2), "round {round} took {time:?}");
        let calls = rig.calls();
        assert_eq!(trace(&calls), format!("ADD eth0, ADD {ifname}, DEL {ifname}, DEL eth0"));
        assert_eq!(calls[1]["config"]["round"], round);
        assert_eq!(column(&lab.network_status("web"), "interface"), json!(["eth0", ifname]));
        wait_for("the events", || (events(&lab, "web").len() == 2 * round).then_some(()));
    };

    // With a credential that is of no use, only the relay can have answered.
    rig.write("useless", "");
    cycle(&rig.with(json!({"kubeconfig": format!("{}/useless", rig.dir)})));
    cycle(rig);
    daemon.signal("STOP");
    cycle(rig);
    daemon.signal("CONT");
    // It freezes between a call's reads and its write.
    rig.write("on.ADD.eth0", format!("kill -STOP $(<{}/daemon.pid)", rig.dir));
    cycle(rig);
    rig.sh("rm on.*");
    daemon.signal("KILL");
    cycle(rig);
    daemon.run();
    cycle(rig);
    daemon.signal("TERM");
    cycle(rig);
    rig.offline().fails("ADD", "web", 7, &["no-such-kubeconfig"]);
    rig.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_socket_serves_a_shim_and_a_hot_plug_controller() {
    let lab = Lab::api();
    let daemon =
        Daemon::start(&lab, json!({"namespaceIsolation": true, "defaultNetworks": ["given"]}));
    let rig = &daemon.rig;
    let config = |name| scripted(name, "1.0.0");
    let definition = |namespace, name| in_namespace(namespace, nad(name, None, &config(name)));
    lab.apply(&[
        definition("default", "own"),
        definition("kube-system", "given"),
        definition("kube-system", "foreign"),
        idle_pod("web", ""),
    ]);
    // As Go's daemon writes it.
    let shim = json!({"cniVersion": "0.3.1", "name": "m", "type": "multus-shim",
        "clusterNetwork": format!("/host{}/net.d/10-cluster.conf", rig.dir)});
    let by_itself =
        Rig { config: shim.clone(), ..rig.clone() }.with(json!({"cniDir": rig.config["cniDir"]}));
    by_itself.fails("ADD", "web", 11, &["multus-daemon"]);
    let (status, reply) = daemon.post("/cni", "ADD eth0", "web", &shim, Value::Null);
    assert_eq!(
        (status, &reply["Result"]["ips"][0]["address"]),
        (200, &json!("198.51.100.10/24")),
        "{reply}"
    );
    assert_eq!(rig.trace(), "ADD eth0, ADD net1");

    let delegate =
        |call: &str, name| daemon.post("/delegate", call, "web", &config(name), Value::Null);
    let refused = |call: &str, name, part: &str| {
        let (status, reply) = delegate(call, name);
        assert!(status == 400 && text(&reply["msg"]).contains(part), "{call} {name}: {reply}");
    };
    edit(&lab, "web", "own@data2, kube-system/foreign@data3, own@data4");
    for _ in 0..2 {
        assert_eq!(delegate("ADD data2", "own").1["Result"]["interfaces"][0]["name"], "data2");
    }
    refused("ADD data3", "foreign", "namespace isolation");
    refused("ADD data4", "foreign", "another config");
    refused("ADD unlisted", "foreign", "namespace isolation");
    refused("ADD ", "own", "\"interface\"");
    refused("DEL net1", "given", "multus's config");
    refused("DEL eth0", "cluster", "multus's config");
    // The controller's roll-back of an ADD that found the name taken.
    assert_eq!(delegate("DEL data2", "foreign").0, 200);
    for call in ["ADD data4", "CHECK data4", "DEL data4", "DEL data4"] {
        assert_eq!(delegate(call, "own").0, 200, "{call}");
    }
    assert_eq!(rig.trace(), "ADD data2, ADD data4, CHECK data4, DEL data4");

    // Two definitions may share a config's name, and one may change its own.
    lab.apply(&[nad("twin", None, &config("own"))]);
    edit(&lab, "web", "twin@data2, own@data5");
    refused("ADD data2", "own", "has that interface");
    assert_eq!([delegate("DEL data2", "own").0, delegate("ADD data5", "own").0], [200; 2]);
    edit(&lab, "web", "");
    assert_eq!(delegate("DEL data5", "renamed").0, 200);
    assert_eq!(rig.trace(), "ADD data5, DEL data5");

    // CRI-O sends DEL with the config that it cached.
    by_itself.ok("DEL", "web");
    assert_eq!(rig.trace(), "DEL data2, DEL net1, DEL eth0");
    refused("ADD data2", "own", "has ended");
    rig.assert_nothing_left();
}
