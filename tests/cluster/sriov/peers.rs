//! A node that switches between the Go programs and ours, with pods running.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::rig::{LEASES, RECORDS, Rig, settings};

fn install(rig: &Rig) {
    let [sriov, host_local] =
        ["sriov", "host-local"].map(|name| rig.lab.send(&ferrule_lab::peers().join(name)));
    rig.sh(&format!("mkdir /tmp/bin; cp {sriov} {host_local} /tmp/bin"));
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn each_plugin_releases_what_the_other_attached() {
    let rig = Rig::new();
    install(&rig);
    let ours = rig.pod_on("a", 0, settings(15));
    let mut go = ours.clone();
    go.program = "/tmp/bin/sriov".into();

    let mut result = go.add();
    eprintln!("{}", rig.sh(&format!("cat {RECORDS}/a-net1")));
    ours.call("CHECK");
    ours.del();
    rig.assert_clean("our DEL of Go's ADD");

    rig.sh(&format!("rm {LEASES}/last_reserved_ip.0"));
    result["interfaces"][0]["pciID"] = rig.vf(0).into();
    result["dns"] = json!({});
    assert_eq!(ours.add(), result);
    let mut rival = rig.pod_on("rival", 0, json!({}));
    rival.program.clone_from(&go.program);
    rival.fails("ADD", 999, &["already allocated"]);
    go.del();
    rig.assert_clean("Go's DEL of our ADD");

    let node_ranges = json!({"ipam": {"type": "node-ranges", "subnet": "198.51.100.0/24", "nodes": [rig.name()]}});
    go.with(node_ranges.clone()).with(json!({"mac": null})).fails("ADD", 999, &["node-ranges"]);
    ours.with(node_ranges.clone()).add();
    go.with(node_ranges).del();
    rig.assert_clean("Go's DEL of a node-ranges lease");

    go.add();
    rig.destroy(&go);
    rival.program.clone_from(&ours.program);
    rival.add();
    ours.del();
    rival.call("CHECK");
    rival.del();
    rig.assert_clean("taking over from a dead pod of Go's");
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn a_live_store_is_shared_with_host_local() {
    let rig = Rig::new();
    install(&rig);
    let pod = |n: u8| {
        let mut pod = rig.pod_without_netns(&format!("p{n}"), json!({"deviceID": rig.vf(n)}));
        if n % 2 == 1 {
            pod.program = "/tmp/bin/host-local".into();
        }
        pod
    };
    let at_once = |verb| (0..14).map(|n| pod(n).script(verb) + " &\n").collect::<String>() + "wait";
    rig.sh("printf 'netns add p%s\\n' {0..13} | ip -batch -");
    let output = rig.sh(&at_once("ADD"));
    let results = serde_json::Deserializer::from_str(&output).into_iter::<Value>();
    let addresses: HashSet<_> =
        results.map(|result| result.unwrap()["ips"][0]["address"].to_string()).collect();
    assert_eq!(addresses, (2..16).map(|n| format!("\"198.51.100.{n}/24\"")).collect());
    assert_eq!(
        rig.sh(&format!("cd {LEASES}; stat --format %a 198.* last* | uniq; cat last*")),
        "600\n198.51.100.15"
    );
    rig.sh(&at_once("DEL"));
    rig.assert_clean("DEL");
}
