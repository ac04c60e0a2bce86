//! A busy, absent or unready world.

use ferrule_lab::{Lab, nad};
use serde_json::json;

use crate::rig::*;

#[test]
#[ignore = "needs the lab: make test"]
fn a_hundred_adds_at_once_all_succeed() {
    let lab = Lab::api();
    let rig = Rig::native(&lab);
    let pods = (1..=100).map(|number| idle_pod(&format!("p{number}"), "a"));
    let objects: Vec<_> =
        [nad("a", None, &scripted("a", "1.0.0"))].into_iter().chain(pods).collect();
    rig.write("objects.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    rig.sh("kubectl create --validate=false -f objects.json");
    let all_at_once = |verb| {
        let call = rig.command(verb, "p$i");
        rig.sh(&format!("for i in {{1..100}}; do {call} >/dev/null & pids+=($!); done; for pid in ${{pids[@]}}; do wait $pid; done"));
    };
    all_at_once("ADD");
    assert_eq!(rig.sh(r#"kubectl get pods -o json | grep -c 'network-status.*default/a'"#), "100");
    assert_eq!(
        lab.get("events --field-selector reason=AddedInterface")["items"].as_array().unwrap().len(),
        200
    );
    all_at_once("DEL");
    rig.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: make test"]
fn add_waits_for_the_api_server_a_token_and_the_cluster_network_but_not_for_ever() {
    let lab = Lab::api();
    let rig = Rig::native(&lab);
    lab.apply(&[nad("a", None, &scripted("a", "1.0.0")), idle_pod("web", "a,a,a")]);
    let hasty = rig.with(json!({"apiTimeout": 1, "readinessTimeout": 1}));
    // ADD takes its lock just before it starts to wait.
    let succeeds_after = |rig: &Rig, mend: &str| {
        let add = rig.command("ADD", "web");
        rig.sh(&format!("rm -rf state; {add} & until [ -d state ]; do sleep 0.02; done; sleep 0.2; kill -0 $!; {mend}; wait $!"));
        rig.ok("DEL", "web");
    };

    rig.sh("cp kubeconfig good");
    for (damage, cause) in [
        (
            r#"s|server: "[^"]*"|server: "https://192.0.2.1:1"|"#,
            "https://192.0.2.1:1/: Connection refused",
        ),
        (r#"s|token: "[^"]*"|token: expired|"#, "Unauthorized"),
    ] {
        rig.sh(&format!("sed '{damage}' good >kubeconfig"));
        hasty.fails("ADD", "web", 11, &["cannot read the pod", cause]);
        succeeds_after(&rig, "cp good new; mv new kubeconfig");
    }
    rig.sh(r#"sed 's|token: "|token: [{"|' good >kubeconfig"#);
    let message = rig.fails("ADD", "web", 7, &["cannot use the kubeconfig"]);
    assert!(
        !message.contains(&rig.sh(r#"sed -n 's|.*token: "\(........\).*|\1|p' good"#)),
        "{message}"
    );
    rig.sh("cp good kubeconfig");

    let waiting = json!({"readinessIndicatorFile": "/run/work/ready"});
    hasty.with(waiting.clone()).fails(
        "ADD",
        "web",
        11,
        &["still waiting for readinessindicatorfile @ /run/work/ready"],
    );
    rig.with(waiting.clone()).fails("STATUS", "web", 50, &["/run/work/ready"]);
    succeeds_after(&rig.with(waiting), "touch ready");

    rig.sh("ln -s scripted bin/flannel");
    let flannel = hasty.with(json!({"delegates": [{"name": "cbr0", "type": "flannel", "subnetFile": "/run/work/subnet.env"}]}));
    flannel.fails("ADD", "web", 11, &["subnet.env", "flanneld"]);
    flannel.fails("STATUS", "web", 50, &["flanneld"]);
    flannel.ok("DEL", "web");

    // The pod, three definitions, four events and the status take one connection.
    let opens =
        || rig.sh("awk '/^Tcp: [0-9]/ { print $6 }' /proc/net/snmp").parse::<u32>().unwrap();
    let connections = |_| {
        let before = opens();
        rig.ok("ADD", "web");
        rig.ok("DEL", "web");
        opens() - before
    };
    // The least of three, since the control plane shares the counter.
    assert_eq!((0..3).map(connections).min(), Some(1));

    lab.kubectl("delete clusterrolebinding lab-multus");
    rig.host.until("! kubectl --kubeconfig /run/work/kubeconfig get pod web");
    rig.fails("ADD", "web", 7, &["forbidden", "ClusterRole"]);
    rig.assert_nothing_left();
}
