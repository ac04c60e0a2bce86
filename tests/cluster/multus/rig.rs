//! Calls multus as a runtime would, for pods that no kubelet runs.

use std::time::Duration;

use ferrule_lab::{Host, IMAGE, Lab, binaries, quote};
use serde_json::{Value, json};

pub(crate) const NETWORKS: &str = "k8s.v1.cni.cncf.io/networks";
pub(crate) const DEFAULT_NETWORK: &str = "v1.multus-cni.io/default-network";

/// A sandbox's container ID is its pod's name, and all share one network namespace.
#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) host: Host,
    /// Holds all that multus and its delegates read and write.
    pub(crate) dir: &'static str,
    pub(crate) binary: String,
    pub(crate) config: Value,
    /// Added to `CNI_ARGS`.
    pub(crate) args: String,
}

impl Rig {
    /// On the control host, with the scripted plugin as the cluster network.
    pub(crate) fn native(lab: &Lab) -> Self {
        let binary = binaries().join("multus").display().to_string();
        Self::new(lab, lab.control(), "/run/work", binary, &lab.share().display().to_string())
    }

    /// On a node, where the reference plugins are also at hand.
    pub(crate) fn on_node(lab: &Lab) -> Self {
        Self::new(lab, lab.node(), "/tmp/work", "/opt/cni/bin/multus".into(), "/lab")
    }

    fn new(lab: &Lab, host: &Host, dir: &'static str, binary: String, share: &str) -> Self {
        lab.admit_multus();
        let script = format!(
            "mkdir -p {dir}/bin; cd {dir}; cat >bin/scripted; chmod +x bin/scripted; ln -s scripted bin/chained
             cp {}/pki/multus.kubeconfig kubeconfig; ip netns add rig; touch calls",
            quote(share)
        );
        host.sh_with(&script, include_str!("scripted.sh"));
        let config = json!({
            "cniVersion": "1.1.0",
            "name": "multus",
            "type": "multus",
            "kubeconfig": format!("{dir}/kubeconfig"),
            "cniDir": format!("{dir}/state"),
            "confDir": format!("{dir}/conf"),
            "binDir": format!("{dir}/bin"),
            "kubeletDir": format!("{dir}/kubelet"),
            "deviceInfoDir": format!("{dir}/devinfo"),
            "delegates": [scripted("cluster", "1.1.0")],
        });
        Self {
            host: host.within(Duration::from_secs(60)),
            dir,
            binary,
            config,
            args: String::new(),
        }
    }

    /// The same, with these keys set in the config.
    pub(crate) fn with(&self, keys: Value) -> Self {
        let mut rig = self.clone();
        for (key, value) in keys.as_object().unwrap() {
            rig.config[key] = value.clone();
        }
        rig
    }

    /// The same, with no API server to be had.
    pub(crate) fn offline(&self) -> Self {
        self.with(json!({"kubeconfig": format!("{}/no-such-kubeconfig", self.dir)}))
    }

    /// The shell command of a call. `pod` is expanded by the shell.
    pub(crate) fn command(&self, verb: &str, pod: &str) -> String {
        format!(
            "env -i PATH=\"$PATH\" CNI_COMMAND={verb} CNI_CONTAINERID={pod} CNI_IFNAME=eth0 CNI_NETNS=/run/netns/rig \
             CNI_PATH={}/bin:/opt/cni/bin \
             CNI_ARGS=\"IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME={pod}{}\" {} <<<{}",
            self.dir,
            self.args,
            quote(&self.binary),
            quote(&self.config.to_string())
        )
    }

    /// A call that must succeed. Gives what it printed, or null.
    #[track_caller]
    pub(crate) fn ok(&self, verb: &str, pod: &str) -> Value {
        let output = self.host.sh(&self.command(verb, pod));
        if output.is_empty() { Value::Null } else { serde_json::from_str(&output).unwrap() }
    }

    /// A call that must fail with this code and a one-line message that has each of `parts`.
    #[track_caller]
    pub(crate) fn fails(&self, verb: &str, pod: &str, code: u32, parts: &[&str]) -> String {
        let output = self.host.run(&self.command(verb, pod));
        assert_eq!(output.status, 1, "{verb} {pod}: {}{}", output.stdout, output.stderr);
        let error: Value = serde_json::from_str(&output.stdout).unwrap();
        let message = error["msg"].as_str().unwrap();
        assert!(error["code"] == code && !message.contains('\n'), "{verb} {pod}: {error}");
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "{verb} {pod}: {parts:?} in {message}"
        );
        message.to_owned()
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.host.sh(&format!("cd {}; {script}", self.dir))
    }

    pub(crate) fn write(&self, name: &str, contents: impl ToString) {
        self.host.write(&format!("{}/{name}", self.dir), &contents.to_string());
    }

    /// The scripted plugin's calls since this was last asked.
    pub(crate) fn calls(&self) -> Vec<Value> {
        self.sh("cat calls; : >calls")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The same, as `VERB ifname` with commas between.
    pub(crate) fn trace(&self) -> String {
        trace(&self.calls())
    }

    #[track_caller]
    pub(crate) fn assert_nothing_left(&self) {
        assert_eq!(
            self.sh(
                "mkdir -p state devinfo/cni; find state devinfo/cni -type f ! -name .turns.lock"
            ),
            ""
        );
    }
}

pub(crate) fn trace(calls: &[Value]) -> String {
    let step = |call: &Value| format!("{} {}", text(&call["verb"]), text(&call["ifname"]));
    calls.iter().map(step).collect::<Vec<_>>().join(", ")
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One key of each object in a list.
pub(crate) fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|object| object[key].clone()).collect()
}

pub(crate) fn scripted(name: &str, version: &str) -> Value {
    json!({"cniVersion": version, "name": name, "type": "scripted"})
}

/// A pod that stays unscheduled, with this networks annotation.
pub(crate) fn idle_pod(name: &str, networks: impl ToString) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": {NETWORKS: networks.to_string()}},
        "spec": {
            "schedulerName": "none",
            "automountServiceAccountToken": false,
            "containers": [{"name": "main", "image": IMAGE}],
        },
    })
}

pub(crate) fn annotated(mut pod: Value, key: &str, value: impl ToString) -> Value {
    pod["metadata"]["annotations"][key] = json!(value.to_string());
    pod
}

pub(crate) fn in_namespace(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = json!(namespace);
    object
}

/// multus's events on a pod, each as `reason: message`, sorted.
pub(crate) fn events(lab: &Lab, pod: &str) -> Vec<String> {
    let list = lab.get(&format!("events --field-selector source=multus,involvedObject.name={pod}"));
    let line = |event: &Value| format!("{}: {}", text(&event["reason"]), text(&event["message"]));
    let mut lines: Vec<_> = list["items"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

/// Has the kubelet's checkpoint say that `pod` holds these devices of `example.com/vf`.
pub(crate) fn give_devices(lab: &Lab, rig: &Rig, pod: &str, ids: &[&str]) {
    let uid = &lab.get(&format!("pod/{pod}"))["metadata"]["uid"];
    let entries = json!([
        {"PodUID": uid, "ResourceName": "example.com/vf", "DeviceIDs": {"0": ids}},
        {"PodUID": "another", "ResourceName": "example.com/vf", "DeviceIDs": {"0": ["0000:00:00.1"]}},
    ]);
    rig.write(
        "kubelet/device-plugins/kubelet_internal_checkpoint",
        json!({"Data": {"PodDeviceEntries": entries, "RegisteredDevices": {"example.com/vf": ids}}}),
    );
}
