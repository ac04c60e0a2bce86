//! When an address comes back, and when it must not.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use ferrule_lab::IMAGE;
use serde_json::{Value, json};

use crate::rig::{Call, RESERVATIONS, Rig, with_nodes};

fn spec(node: &str) -> Value {
    json!({"nodeName": node, "containers": [{"name": "main", "image": IMAGE}]})
}

#[test]
#[ignore = "needs the lab: make test"]
fn whereabouts_frees_an_address_only_on_proof_of_death() {
    with_nodes(3, |rig| {
        let ipam = json!({"range": "10.1.0.0/24"});
        let [mut outage, rebooted, collected, lost, fenced] =
            [(0, "outage"), (0, "rebooted"), (1, "collected"), (1, "lost"), (2, "fenced")]
                .map(|(node, name)| rig.call(node, name, &ipam));
        let file = rig.dir(0).join("kubeconfig");
        rig.kubeconfig_for("192.0.2.1", &file);
        outage.config["ipam"]["kubernetes"] = json!({"kubeconfig": file});
        for call in [&outage, &rebooted, &collected, &lost, &fenced] {
            call.add();
        }
        // No pod object exists and no kubelet reports, which proves nothing.
        assert!(rig.sweep() && rig.tend(0));
        assert_eq!(rig.owners().len(), 5);

        let silent = TcpListener::bind("192.0.2.1:0").unwrap();
        for (server, limit) in
            [("192.0.2.1:1".into(), 1), (silent.local_addr().unwrap().to_string(), 4)]
        {
            rig.kubeconfig_for(&server, &file);
            let start = Instant::now();
            outage.del();
            assert!(start.elapsed() < Duration::from_secs(limit), "{server}");
        }
        assert_eq!(rig.owners().len(), 5);
        // The agent has a credential of its own.
        std::fs::remove_file(&file).unwrap();
        Call { container: "never-added".into(), ..outage }.del();
        assert!(rig.tend(0));
        assert_eq!(rig.owners(), ["collected", "fenced", "lost", "rebooted"]);

        rig.backdate(0, "bootId", &json!("earlier"));
        assert!(rig.tend(0));
        let mut gc = collected.clone();
        gc.config["cni.dev/valid-attachments"] = json!([{"containerID": "lost", "ifname": "eth0"}]);
        gc.run("GC").unwrap();
        assert_eq!(rig.owners(), ["fenced", "lost"]);

        rig.lab.apply(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "fenced"}, "spec": spec("sim2")})]);
        rig.lab.kubectl("delete node sim1; kubectl taint node sim2 node.kubernetes.io/out-of-service=nodeshutdown:NoSchedule");
        assert!(rig.sweep());
        assert_eq!(rig.owners(), ["fenced"]);
        rig.lab.kubectl("delete pod fenced --force --ignore-not-found");
        assert!(rig.sweep());

        // Their late DELs leave the addresses' new owners alone.
        let all: Vec<_> = (0..2)
            .map(|pod| rig.call(0, &format!("new{pod}"), &json!({"range": "10.2.0.0/30"})))
            .collect();
        let stale = rig.call(1, "stale", &json!({"range": "10.2.0.0/30"}));
        stale.add();
        assert!(rig.sweep());
        all.iter().for_each(|call| drop(call.add()));
        [&stale, &lost, &fenced].into_iter().for_each(|call| call.del());
        assert_eq!(rig.owners(), ["new0", "new1"]);
        all.iter().for_each(|call| call.del());
        rig.assert_empty();

        // A node that has been installed anew has no records.
        rig.call(0, "reimaged", &ipam).add();
        std::fs::remove_dir_all(rig.dir(0).join("state")).unwrap();
        rig.start_agent(0, &[]);
        assert_eq!(rig.owners(), ["reimaged"]);
        rig.lab.kubectl(&format!("annotate {RESERVATIONS} --all --overwrite ferrule/boot=earlier"));
        rig.start_agent(0, &[]);
        rig.assert_empty();

        keeps_a_stateful_sets_address(rig);
    });
}

fn keeps_a_stateful_sets_address(rig: &Rig) {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": spec("sim0")});
    let set = json!({"selector": {"matchLabels": labels}, "template": template});
    rig.lab.apply(&[json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "web"}, "spec": set})]);
    rig.lab.control().until("kubectl get pod web-0");
    let ipam = json!({"range": "10.3.0.0/30", "sticky_addresses": true});
    let [first, second, third, fourth] =
        [(0, "web-0.1"), (1, "web-0.2"), (0, "web-0.3"), (0, "web-0.4")]
            .map(|(node, name)| rig.call(node, name, &ipam));
    let address = first.add();
    second.fails("ADD", "is still held by this pod's earlier container web-0.1");
    first.del();
    assert!(rig.sweep());

    let [other, third_party] = ["other", "more"].map(|name| rig.call(0, name, &ipam));
    assert_ne!(other.add(), address);
    third_party.fails("ADD", "all 2 addresses");
    other.del();
    assert_eq!(second.add(), address);
    first.del();
    // Its node has been deleted, and then this one reboots.
    assert_eq!(third.add(), address);
    rig.backdate(0, "bootId", &json!("earlier"));
    assert_eq!(fourth.add(), address);
    [&second, &third, &fourth].into_iter().for_each(|call| call.del());
    assert_eq!(rig.owners(), ["kept"]);

    rig.lab.kubectl("delete statefulset web");
    assert!(rig.sweep());
    rig.assert_empty();
}
