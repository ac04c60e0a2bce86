//! DaemonSets shaped like Kubespray's and upstream's, with nothing of ours in them but the image.

use ferrule_lab::{Lab, nad, pod};
use serde_json::{Value, json};

use crate::release::{POOL, import, pools};

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const IMAGES: [&str; 3] =
    ["ferrule-multus", "ferrule-sriov-cni", "ferrule-sriov-device-plugin"];

pub(crate) fn daemon_set(name: &str, mut spec: Value, host_paths: &[(&str, &str)]) -> Value {
    let volumes =
        host_paths.iter().map(|(name, path)| json!({"name": name, "hostPath": {"path": path}}));
    let others = spec["volumes"].as_array().cloned().unwrap_or_default();
    spec["volumes"] = volumes.chain(others).collect();
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
        },
    })
}

fn kubespray_multus(image: &str) -> Value {
    let binaries = json!({"name": "bin", "mountPath": "/host/opt/cni/bin"});
    let spec = json!({
        "hostNetwork": true,
        "serviceAccountName": "multus",
        "initContainers": [{
            "name": "install-multus-binary",
            "image": image,
            "command": ["/install_multus"],
            "args": ["--type", "thin"],
            "resources": {"requests": {"cpu": "10m", "memory": "15Mi"}},
            "securityContext": {"privileged": true},
            "volumeMounts": [binaries],
        }],
        "containers": [{
            "name": "kube-multus",
            "image": image,
            "command": ["/thin_entrypoint"],
            "args": [
                "--cni-conf-dir=/host/etc/cni/net.d",
                "--multus-autoconfig-dir=/host/etc/cni/net.d",
                "--cni-bin-dir=/host/opt/cni/bin",
                "--multus-conf-file=auto",
                "--multus-kubeconfig-file-host=/etc/cni/net.d/multus.d/multus.kubeconfig",
                "--namespace-isolation=false",
            ],
            "resources": {"limits": {"cpu": "100m", "memory": "90Mi"}},
            "securityContext": {"privileged": true},
            "volumeMounts": [binaries, {"name": "conf", "mountPath": "/host/etc/cni/net.d"}],
        }],
    });
    daemon_set("multus", spec, &[("bin", "/opt/cni/bin"), ("conf", "/etc/cni/net.d")])
}

fn upstream_sriov_cni(image: &str) -> Value {
    let spec = json!({"containers": [{
        "name": "kube-sriov-cni",
        "image": image,
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "resources": {"limits": {"memory": "50Mi"}},
        "volumeMounts": [{"name": "bin", "mountPath": "/host/opt/cni/bin"}],
    }]});
    daemon_set("sriov-cni", spec, &[("bin", "/opt/cni/bin")])
}

fn upstream_device_plugin(image: &str) -> Value {
    let host_paths = [
        ("sockets", "/var/lib/kubelet/device-plugins"),
        ("registry", "/var/lib/kubelet/plugins_registry"),
        ("log", "/var/log"),
        ("device-info", "/var/run/k8s.cni.cncf.io/devinfo/dp"),
    ];
    let mounts = host_paths.iter().chain(&[("config", "/etc/pcidp")]);
    let spec = json!({
        "hostNetwork": true,
        "containers": [{
            "name": "kube-sriovdp",
            "image": image,
            "args": ["--log-dir=sriovdp", "--log-level=10"],
            "securityContext": {"privileged": true},
            "volumeMounts": Value::from_iter(mounts.map(|(name, path)| json!({"name": name, "mountPath": path}))),
        }],
        "volumes": [{"name": "config", "configMap": {"name": "sriovdp-config"}}],
    });
    daemon_set("sriovdp", spec, &host_paths)
}

/// The account `multus`, with upstream's rights.
pub(crate) fn admit_service_account(lab: &Lab) {
    lab.admit_multus();
    lab.control().sh(
        "kubectl -n kube-system create serviceaccount multus
         kubectl create clusterrolebinding multus --clusterrole lab-multus --serviceaccount kube-system:multus",
    );
}

/// Starts all three, with upstream's rights, and waits until the node has what they install.
pub(crate) fn start(lab: &Lab) {
    admit_service_account(lab);
    lab.control().sh_with(
        "kubectl -n kube-system create configmap sriovdp-config --from-file config.json=/dev/stdin",
        &pools().to_string(),
    );
    let [multus, sriov, plugin] = IMAGES.map(|name| format!("localhost/{name}:{VERSION}"));
    lab.apply(&[
        kubespray_multus(&multus),
        upstream_sriov_cni(&sriov),
        upstream_device_plugin(&plugin),
    ]);
    lab.control().sh("for set in multus sriov-cni sriovdp; do kubectl -n kube-system rollout status ds/$set; done");
    lab.node().until(
        "grep -q multus.d /etc/cni/net.d/00-multus.conf
         for plugin in multus sriov; do cmp /opt/cni/bin/$plugin /opt/lab/bin/$plugin; done",
    );
    lab.wait_allocatable(lab.node(), POOL, 14);
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn kubesprays_and_upstreams_daemon_sets_need_only_a_new_image() {
    let lab = Lab::cluster(1);
    import(&lab, &IMAGES);
    start(&lab);

    let macvlan = json!({
        "cniVersion": "0.3.0", "type": "macvlan", "master": "eth0", "mode": "bridge",
        "ipam": {
            "type": "host-local", "subnet": "192.168.1.0/24", "gateway": "192.168.1.1",
            "rangeStart": "192.168.1.200", "rangeEnd": "192.168.1.216", "routes": [{"dst": "0.0.0.0/0"}],
        },
    });
    lab.apply(&[
        nad("macvlan-conf", None, &macvlan),
        nad("vf", Some(POOL), &json!({"cniVersion": "0.3.1", "type": "sriov"})),
        pod("both", lab.node(), "macvlan-conf, vf", &[(POOL, 1)]),
    ]);
    lab.wait_ready(&["both"]);
    let seen = lab.in_pod("both", "ip -4 -brief address show net1; ethtool -i net2");
    assert!(seen.contains(" 192.168.1.200/24") && seen.contains("driver: igbvf"), "{seen}");
    let restarts = "-n kube-system get pods -o jsonpath='{..restartCount}'";
    assert_eq!(lab.kubectl(restarts), "0 0 0 0");
    lab.delete_pods(&["both"]);
}
