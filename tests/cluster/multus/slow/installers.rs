//! Two installations from the field, each on two nodes.

use ferrule_lab::{Lab, checkout, nad, pod, quote};
use serde_json::{Value, json};

use crate::cluster::STATE;
use crate::rig::{annotated, column, text};

fn ping(lab: &Lab, from: &str, interface: &str, to: &Value) {
    lab.in_pod(from, &format!("ping -c 1 -w 20 -I {interface} {}", text(&to["ips"][0])));
}

fn assert_nothing_left(lab: &Lab) {
    lab.on_each_node(|node| drop(node.until(&format!("[ -z \"$({STATE} | tee /dev/stderr)\" ]"))));
}

/// One test, since a second node is what takes the time.
#[test]
#[ignore = "needs the lab: make test-slow"]
fn kubesprays_and_the_2018_installation_work_unchanged() {
    let lab = Lab::cluster(2);
    kubespray(&lab);
    from_2018(&lab);
}

fn kubespray(lab: &Lab) {
    lab.enable_multus(&json!({}));
    let macvlan = json!({"cniVersion": "0.3.0", "type": "macvlan", "master": "eth0", "mode": "bridge", "ipam": {
        "type": "host-local", "subnet": "192.168.1.0/24", "rangeStart": "192.168.1.200", "rangeEnd": "192.168.1.216",
        "routes": [{"dst": "0.0.0.0/0"}], "gateway": "192.168.1.1",
    }});
    let [one, two] = lab.nodes() else { unreachable!() };
    lab.apply(&[
        nad("macvlan-conf", None, &macvlan),
        pod("sample", one, "macvlan-conf", &[]),
        pod("agent", two, "", &[]),
    ]);
    lab.wait_ready(&["sample", "agent"]);

    assert!(lab.in_pod("sample", "ip -br address show net1").contains("192.168.1.200/24"));
    let (sample, agent) = (lab.network_status("sample"), lab.network_status("agent"));
    assert_eq!(column(&sample, "name"), json!(["cbr0", "default/macvlan-conf"]));
    ping(lab, "agent", "eth0", &sample[0]);
    ping(lab, "sample", "eth0", &agent[0]);
    lab.delete_pods(&["sample", "agent"]);
    assert_nothing_left(lab);
}

fn from_2018(lab: &Lab) {
    lab.control().sh(&format!(
        "helm template ferrule {} --kube-version 1.34.0 --set legacyNetworks=true --show-only templates/legacy-networks.yaml |
             kubectl apply --validate=false -f -",
        quote(&checkout().join("deploy/chart").to_string_lossy())
    ));
    lab.control().until("kubectl get networks.kubernetes.com");
    lab.kubectl("create clusterrole networks --verb get --resource networks.kubernetes.com");
    lab.kubectl("create clusterrolebinding networks --clusterrole networks --user multus");
    let config = json!({
        "name": "minion-cni-network",
        "type": "multus",
        "kubeconfig": "/lab/pki/multus.kubeconfig",
        "delegates": [{"type": "flannel", "masterplugin": true, "delegate": {"isDefaultGateway": true}}],
    });
    lab.on_each_node(|node| {
        node.sh("ip link add eth1.101 link eth1 type vlan id 101");
        node.write("/etc/cni/net.d/00-multus.conf", &config.to_string());
    });
    let network = |name: &str, plugin: &str, args: Value| {
        json!({"apiVersion": "kubernetes.com/v1", "kind": "Network", "metadata": {"name": name},
            "plugin": plugin, "args": format!("{:#}", json!([args]))})
    };
    let sriov = |name, first: u8| {
        let ipam = json!({"type": "host-local", "subnet": "192.168.123.0/24", "gateway": "192.168.123.1",
            "rangeStart": format!("192.168.123.{first}"), "rangeEnd": format!("192.168.123.{}", first + 10),
            "routes": [{"dst": "0.0.0.0/0"}]});
        network(name, "sriov", json!({"master": "eth1.101", "pfOnly": true, "ipam": ipam}))
    };
    let old_pod = |name, node, second| {
        annotated(
            pod(name, node, "", &[]),
            "networks",
            json!([{"name": "flannel-conf"}, {"name": second}]),
        )
    };
    let [one, two] = lab.nodes() else { unreachable!() };
    lab.apply(&[
        network(
            "flannel-conf",
            "flannel",
            json!({"masterplugin": true, "delegate": {"isDefaultGateway": true}}),
        ),
        sriov("sriov-conf1", 11),
        sriov("sriov-conf2", 31),
        old_pod("first", one, "sriov-conf1"),
        old_pod("second", two, "sriov-conf2"),
        pod("modern", one, "macvlan-conf", &[]),
    ]);
    lab.wait_ready(&["first", "second", "modern"]);

    let [first, second, modern] = ["first", "second", "modern"].map(|pod| lab.network_status(pod));
    assert_eq!(column(&first, "name"), json!(["default/flannel-conf", "default/sriov-conf1"]));
    assert_eq!(column(&first, "interface"), json!(["eth0", "net0"]));
    assert_eq!(
        (&first[1]["ips"], &second[1]["ips"]),
        (&json!(["192.168.123.11"]), &json!(["192.168.123.31"]))
    );
    ping(lab, "first", "net0", &second[1]);
    assert_eq!(column(&modern, "interface"), json!(["eth0", "net1"]));
    // The config's flannel and the `Network`'s hand out one subnet.
    assert_ne!(modern[0]["ips"], first[0]["ips"]);
    ping(lab, "modern", "eth0", &second[0]);
    assert_eq!(lab.get("pod/first")["status"]["podIP"], first[0]["ips"][0]);

    lab.delete_pods(&["first", "second", "modern"]);
    assert_nothing_left(lab);
    lab.on_each_node(|node| drop(node.sh("ip link show eth1.101")));
}
