//! A DaemonSet shaped like that of upstream's quick start, with nothing of ours in it but the image.

use std::time::Duration;

use ferrule_lab::{IMAGE, Lab, nad, pod, quote};
use serde_json::{Value, json};

use super::image_swap::{admit_service_account, daemon_set};
use crate::release::{assert_finds, doctor, import, leftovers};

pub(crate) const THICK: &str =
    concat!("localhost/ferrule-multus-thick:", env!("CARGO_PKG_VERSION"));
pub(crate) const PROGRAMS: &str = "/usr/src/multus-cni/bin";

/// Upstream's limit on processor time is left out: an emulated node is many times slower.
pub(crate) fn manifest() -> Value {
    let paths = [
        ("conf", "/etc/cni/net.d", "/host/etc/cni/net.d"),
        ("bin", "/opt/cni/bin", "/opt/cni/bin"),
        ("run", "/run", "/host/run"),
        ("state", "/var/lib/cni/multus", "/var/lib/cni/multus"),
        ("kubelet", "/var/lib/kubelet", "/var/lib/kubelet"),
        ("device-info", "/run/k8s.cni.cncf.io", "/run/k8s.cni.cncf.io"),
        ("netns", "/run/netns", "/run/netns"),
        ("networks", "/etc/cni/multus/net.d", "/etc/cni/multus/net.d"),
        ("root", "/", "/hostroot"),
    ];
    let mount = |(name, _, path)| {
        let follows = ["kubelet", "netns", "root"].contains(&name);
        json!({"name": name, "mountPath": path, "mountPropagation": follows.then_some("HostToContainer")})
    };
    let config =
        json!({"name": "config", "mountPath": "/etc/cni/net.d/multus.d", "readOnly": true});
    let spec = json!({
        "hostNetwork": true,
        "hostPID": true,
        "serviceAccountName": "multus",
        "terminationGracePeriodSeconds": 10,
        "initContainers": [{
            "name": "install",
            "image": THICK,
            "command": [format!("{PROGRAMS}/install_multus"), "-d", "/host/opt/cni/bin", "-t", "thick"],
            "securityContext": {"privileged": true},
            "volumeMounts": [{"name": "bin", "mountPath": "/host/opt/cni/bin"}],
        }],
        "containers": [{
            "name": "daemon",
            "image": THICK,
            "command": [format!("{PROGRAMS}/multus-daemon")],
            "env": [{"name": "MULTUS_NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "resources": {"limits": {"memory": "50Mi"}},
            "securityContext": {"privileged": true},
            "volumeMounts": Value::from_iter(paths.map(mount).into_iter().chain([config])),
        }],
        "volumes": [{"name": "config", "configMap": {"name": "multus-daemon-config"}}],
    });
    daemon_set("multus", spec, &paths.map(|(name, path, _)| (name, path)))
}

/// The quick start's config, with these keys added.
pub(crate) fn config(keys: Value) -> Value {
    let mut config = json!({
        "chrootDir": "/hostroot", "cniVersion": "0.3.1", "logLevel": "verbose", "logToStderr": true,
        "cniConfigDir": "/host/etc/cni/net.d", "multusAutoconfigDir": "/host/etc/cni/net.d",
        "multusConfigFile": "auto", "socketDir": "/host/run/multus/",
    });
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let metadata = json!({"name": "multus-daemon-config", "namespace": "kube-system"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"daemon-config.json": config.to_string()}})
}

pub(crate) fn prepare(lab: &Lab, keys: Value) {
    import(lab, &["ferrule-multus-thick"]);
    admit_service_account(lab);
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let macvlan = json!({"cniVersion": "0.3.1", "type": "macvlan", "master": "eth1", "ipam": ipam});
    lab.apply(&[config(keys), nad("macvlan", None, &macvlan)]);
}

/// Returns once the node's config has `sign` in it.
pub(crate) fn roll_out(lab: &Lab, manifest: Value, sign: &str) {
    lab.apply(&[manifest]);
    lab.kubectl("-n kube-system rollout status ds/multus");
    lab.node().until(&format!("grep -qF {} /etc/cni/net.d/00-multus.conf", quote(sign)));
}

pub(crate) fn start_pod(lab: &Lab, name: &str) {
    lab.apply(&[pod(name, lab.node(), "macvlan@data0", &[])]);
    lab.wait_ready(&[name]);
    lab.in_pod(name, "ip -4 address show data0 | grep 198.51.100");
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn the_quick_starts_daemon_set_needs_only_a_new_image_and_no_pod_needs_its_daemon() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    prepare(&lab, json!({"hotPlug": true, "metricsPort": 9091}));
    roll_out(&lab, manifest(), r#""/etc/cni/net.d/10-flannel.conflist""#);
    start_pod(&lab, "first");
    lab.kubectl(
        "annotate --overwrite pod first k8s.v1.cni.cncf.io/networks=macvlan@data0,macvlan@data1",
    );
    lab.control().until("kubectl get events | grep 'Add data1'");
    lab.in_pod("first", "ip link show data1");
    let metrics = "curl -s --unix-socket /run/multus/multus.sock http://dummy/healthz; curl -s 127.0.0.1:9091/metrics";
    assert!(
        node.sh(metrics).contains(
            r#"multus_server_request_total{code="200",handler="/healthz",method="get"} 1"#
        )
    );

    node.sh(&format!("kill -STOP {DAEMON_PID}"));
    start_pod(&lab, "frozen");
    lab.delete_pods(&["first"]);
    node.sh(&format!("kill -CONT {DAEMON_PID}"));
    // This upgrade installs as the manifests before v4.2.2 do.
    let mut older = manifest();
    older["spec"]["template"]["spec"]["initContainers"][0]["command"] =
        json!(["cp", format!("{PROGRAMS}/multus-shim"), "/host/opt/cni/bin/multus-shim"]);
    lab.apply(&[older.clone(), pod("upgraded", node, "macvlan", &[])]);
    lab.delete_pods(&["frozen"]);
    lab.wait_ready(&["upgraded"]);
    roll_out(&lab, older, "kubeconfig");
    lab.delete_pods(&["upgraded"]);
    assert_eq!(leftovers(node), "");

    let migrate =
        || doctor(node, &format!("--migrate --kubeconfig {}", lab.send(&admin_kubeconfig(&lab))));
    assert_finds(&migrate(), "manifests", &[]);
    let mut other = manifest();
    other["metadata"]["name"] = json!("other");
    other["spec"]["template"]["spec"]["nodeSelector"] = json!({"no": "node"});
    other["spec"]["template"]["spec"]["initContainers"][0]["command"] =
        json!(["sh", "-c", "cp a b"]);
    lab.kubectl("-n kube-system delete ds/multus");
    lab.apply(&[other, config(json!({"perNodeCertificate": {"enabled": true}}))]);
    assert_finds(&migrate(), "manifests", &["runs sh", "perNodeCertificate"]);
    assert_finds(&doctor(node, "--migrate"), "manifests", &["not checked"]);
}

/// The one process of the test's DaemonSet.
const DAEMON_PID: &str = "$(pgrep --full '^/usr/src/multus-cni/bin/multus-daemon')";

fn admin_kubeconfig(lab: &Lab) -> std::path::PathBuf {
    lab.control().sh("echo $KUBECONFIG").into()
}

/// The sandboxes are namespaces that the test makes, since an emulated kubelet cannot start so many pods at once.
#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_hundred_calls_at_once_pass_under_the_quick_starts_memory_limit() {
    let lab = Lab::cluster(1);
    let node = lab.node().within(Duration::from_secs(600));
    prepare(&lab, json!({"apiTimeout": 200, "logLevel": "error"}));
    let mut objects = vec![nad("lo", None, &json!({"cniVersion": "0.3.1", "type": "loopback"}))];
    objects.extend((1..=100).map(|number| json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": format!("p{number}"), "annotations": {"v1.multus-cni.io/default-network": "default/lo"}},
        "spec": {"schedulerName": "none", "containers": [{"name": "main", "image": IMAGE}]},
    })));
    lab.apply(&objects);
    roll_out(&lab, manifest(), "kubeconfig");
    let script = format!(
        r#"config=/etc/cni/net.d/00-multus.conf encoded=$(base64 -w0 /etc/cni/net.d/00-multus.conf)
        ip netns add shared
        shim() {{ CNI_COMMAND=$1 CNI_CONTAINERID=$2 CNI_ARGS=$3 CNI_NETNS=/run/netns/shared CNI_IFNAME=eth0 /opt/cni/bin/multus-shim <$config; }}
        socket() {{
            curl -s --fail-with-body --unix-socket /run/multus/multus.sock http://dummy/cni -d '{{"config": "'$encoded'", "env":
                {{"CNI_COMMAND": "'$1'", "CNI_CONTAINERID": "'$2'", "CNI_ARGS": "'$3'", "CNI_NETNS": "/run/netns/shared"}}}}'
        }}
        all() {{
            local pids=()
            for n in {{1..100}}; do $1 $2 p$n "K8S_POD_NAMESPACE=default;K8S_POD_NAME=p$n" >&2 & pids+=($!); done
            for pid in "${{pids[@]}}"; do wait $pid; done
            ls /var/lib/cni/multus/results | wc -l
        }}
        all shim ADD; all socket DEL; all socket ADD; all shim DEL
        cd /sys/fs/cgroup$(cut -d: -f3 /proc/{DAEMON_PID}/cgroup)
        cat memory.max; grep -w oom_kill memory.events; cat memory.peak"#
    );
    let output = node.sh(&script);
    let (outcome, peak) = output.rsplit_once('\n').unwrap();
    println!("the daemon's cgroup peaked at {peak} bytes");
    assert_eq!(outcome, "100\n0\n100\n0\n52428800\noom_kill 0");
}
