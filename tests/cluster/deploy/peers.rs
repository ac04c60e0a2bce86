//! From the Go programs to Ferrule's images and back, with pods holding VFs and a ping running.

use ferrule_lab::{IMAGE, Lab, nad, peers, pod, wait_for};
use serde_json::{Value, json};

use crate::release::{POOL, import, leftovers, pools};
use crate::slow::image_swap::{self, IMAGES};
use crate::slow::thick::{self, PROGRAMS};

fn run_go(lab: &Lab) {
    lab.node().write("/tmp/pools.json", &pools().to_string());
    lab.node().sh(
        "for plugin in multus sriov; do cp /tmp/go/$plugin /opt/cni/bin/.new; mv /opt/cni/bin/{.new,$plugin}; done
         /tmp/go/sriovdp -config-file /tmp/pools.json -logtostderr >/tmp/go.log 2>&1 &
         echo $! >/tmp/go.pid",
    );
    lab.enable_multus(&json!({}));
    lab.node().until("grep -q 'ListAndWatch.*send devices' /tmp/go.log");
    lab.wait_allocatable(lab.node(), POOL, 14);
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn swapping_go_for_ferrule_and_back_loses_no_packet() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let start = |name: &str| {
        lab.apply(&[pod(name, node, "vlan", &[(POOL, 1)])]);
        lab.wait_ready(&[name]);
    };
    let vlans = || node.sh("ip link | grep -c 'vlan 100' || true");
    import(&lab, &IMAGES);
    for program in ["multus", "sriov", "sriovdp"] {
        node.sh(&format!("install -D -t /tmp/go {}", lab.send(&peers().join(program))));
    }
    run_go(&lab);
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let config = json!({"cniVersion": "0.4.0", "type": "sriov", "vlan": 100, "ipam": ipam});
    lab.apply(&[nad("vlan", Some(POOL), &config)]);
    // One by one: under emulation Go's multus misses its own deadline when pods start together.
    ["left", "right", "by-go"].into_iter().for_each(start);

    let target = lab.network_status("right")[1]["ips"][0].as_str().unwrap().to_owned();
    lab.in_pod(
        "left",
        &format!(
            "ping -c 1 -w 30 {target}
         ping -i 0.1 -w 900 {target} >/tmp/ping 2>&1 &
         echo $! >/tmp/ping.pid"
        ),
    );

    node.sh("pid=$(</tmp/go.pid); kill $pid; while kill -0 $pid; do sleep 0.2; done");
    image_swap::start(&lab);
    assert_eq!(node.sh("ferrule status | grep -c 'default/vlan .* 198.51.100.'"), "3");
    start("by-ferrule");
    lab.delete_pods(&["by-go"]);
    assert_eq!(vlans(), "3");

    lab.kubectl("-n kube-system delete daemonsets --all --cascade=foreground");
    run_go(&lab);
    start("by-go-again");
    lab.delete_pods(&["by-ferrule"]);

    // The last request may be in flight, so look for gaps and not at ping's own count.
    let (replies, last) = {
        let ping = node.sh("kill $(</tmp/ping.pid); sed -n 's/.* bytes from .*icmp_seq=\\([0-9]*\\).*/\\1/p' /tmp/ping");
        (ping.lines().count(), ping.lines().last().unwrap().parse::<usize>().unwrap())
    };
    println!("{replies} of {last} pings were answered");
    assert!(replies == last && last > 100, "{replies} replies to {last} requests");
    lab.in_pod("left", &format!("ping -c 1 -w 5 {target}"));

    lab.delete_pods(&["left", "right", "by-go-again"]);
    assert_eq!(node.sh("ls /sys/class/net | grep -c '^pf.v'"), "14");
    assert_eq!((vlans(), leftovers(node)), ("0".into(), String::new()));
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn a_bond_made_by_bond_cni_outlives_a_port() {
    let lab = Lab::cluster(1);
    import(&lab, &["ferrule"]);
    lab.node().sh(&format!("install {} /opt/cni/bin/", lab.send(&peers().join("bond"))));
    crate::bond::outlives_a_port(&lab, "bond.yaml");
}

/// Go's programs run in the lab's own image, from a folder of the node.
fn go_thick() -> Value {
    let mut manifest = thick::manifest();
    let spec = &mut manifest["spec"]["template"]["spec"];
    spec["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "go", "hostPath": {"path": "/tmp/go"}}));
    spec["initContainers"][0]["command"] =
        json!(["cp", "-f", format!("{PROGRAMS}/multus-shim"), "/host/opt/cni/bin"]);
    spec["containers"][0]["resources"] = Value::Null;
    // The image has no /etc/passwd.
    let user = [json!({"name": "USER", "value": "root"}), json!({"name": "HOME", "value": "/"})];
    spec["containers"][0]["env"].as_array_mut().unwrap().extend(user);
    // Nor is its /var/run a link to /run.
    let netns = json!({"name": "netns", "mountPath": "/var/run/netns", "mountPropagation": "HostToContainer"});
    spec["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(netns);
    for key in ["initContainers", "containers"] {
        spec[key][0]["image"] = json!(IMAGE);
        spec[key][0]["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "go", "mountPath": PROGRAMS}));
    }
    manifest
}

#[test]
#[ignore = "needs the Go programs: make test-peers"]
fn thick_multus_is_swapped_and_back_and_its_shim_and_controller_work_with_our_daemon() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    for program in ["multus-daemon", "multus-shim", "dynamic-networks-controller"] {
        node.sh(&format!("install -D -t /tmp/go {}", lab.send(&peers().join(program))));
    }
    thick::prepare(&lab, json!({}));
    thick::roll_out(&lab, go_thick(), "/host/etc/cni/net.d/10-flannel");
    ["stays", "by-go"].into_iter().for_each(|name| thick::start_pod(&lab, name));

    let controller = json!({"criSocketPath": "/run/containerd/containerd.sock", "multusSocketPath": "/run/multus/multus.sock"});
    node.write("/tmp/controller.json", &controller.to_string());
    node.sh(&format!(
        "account=/var/run/secrets/kubernetes.io/serviceaccount; mkdir -p $account; cp /lab/pki/ca.crt $account
         sed -n 's/,multus,.*//p' /lab/pki/tokens.csv >$account/token
         NODE_NAME={} KUBERNETES_SERVICE_HOST=192.0.2.1 KUBERNETES_SERVICE_PORT=443 \
             /tmp/go/dynamic-networks-controller -config=/tmp/controller.json >/tmp/controller.log 2>&1 &",
        node.name()
    ));
    let edit = |pod: &str, interfaces: &[&str]| {
        let networks: Vec<_> = interfaces.iter().map(|name| format!("macvlan@{name}")).collect();
        lab.kubectl(&format!(
            "annotate --overwrite pod {pod} k8s.v1.cni.cncf.io/networks={}",
            networks.join(",")
        ));
        let is_listed =
            || lab.network_status(pod).as_array().unwrap().len() == 1 + interfaces.len();
        wait_for("the controller's status", || is_listed().then_some(()));
        assert_eq!(
            lab.in_pod(pod, "ip -brief link | grep -o '^data.' | sort | xargs"),
            interfaces.join(" ")
        );
    };
    let leases = || node.sh("ls /var/lib/cni/networks/macvlan | grep -c ^198 || true");
    edit("by-go", &["data0", "data1"]);

    thick::roll_out(&lab, thick::manifest(), "kubeconfig");
    thick::start_pod(&lab, "by-ferrule");
    edit("by-ferrule", &["data0", "data1"]);
    edit("stays", &["data0", "data2"]);
    edit("stays", &["data2"]);
    // Go's own DEL would leave the address of the network that it has plugged.
    lab.delete_pods(&["by-go"]);
    assert_eq!(leases(), "3");

    node.sh("cp /tmp/go/multus-shim /opt/cni/bin/.new; mv /opt/cni/bin/{.new,multus-shim}");
    ["by-shim", "kept"].into_iter().for_each(|name| thick::start_pod(&lab, name));
    lab.delete_pods(&["by-shim"]);
    assert_eq!(leases(), "4");

    thick::roll_out(&lab, go_thick(), "/host/etc/cni/net.d/10-flannel");
    thick::start_pod(&lab, "by-go-again");
    lab.in_pod("stays", &format!("ping -c 1 -w 10 {}", lab.network_status("kept")[1]["ips"][0]));
    lab.delete_pods(&["stays", "by-ferrule", "kept", "by-go-again"]);
    node.sh("rm -r /var/run/secrets");
    assert_eq!(leases(), "0");
    assert_eq!(leftovers(node), "");
}
