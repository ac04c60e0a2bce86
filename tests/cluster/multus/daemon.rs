//! `multus-daemon` on the control host, beside a [`Rig`] that then has the config which it writes.

use ferrule_lab::{Lab, binaries, quote};
use serde_json::{Value, json};

use crate::rig::*;

/// No kubelet has this name, so its pods never run.
const NODE: &str = "agent-test";

pub(crate) struct Daemon {
    pub(crate) rig: Rig,
}

impl Daemon {
    /// `keys` are added to its config.
    pub(crate) fn start(lab: &Lab, keys: Value) -> Self {
        let rig = Rig::native(lab);
        let dir = rig.dir;
        let mut config = json!({
            "cniVersion": "0.4.0", "cniConfigDir": format!("{dir}/net.d"), "socketDir": format!("{dir}/socket"),
            "daemonSocketDir": format!("{dir}/socket"),
        });
        for key in ["cniDir", "confDir", "binDir", "kubeletDir", "deviceInfoDir"] {
            config[key] = rig.config[key].clone();
        }
        config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        rig.write("daemon.json", config);
        rig.write("net.d/10-cluster.conf", scripted("cluster", "1.0.0"));
        let [ferrule, multus] =
            ["ferrule", "multus"].map(|it| quote(&binaries().join(it).to_string_lossy()));
        rig.sh(&format!(
            "ln -s {ferrule} multus-daemon; ln -s {multus} multus-shim
             mkdir account; cp $LAB_RUN/share/pki/ca.crt account
             sed -n 's/,multus,.*//p' $LAB_RUN/share/pki/tokens.csv >account/token"
        ));
        let mut daemon = Self { rig: Rig { binary: format!("{dir}/multus-shim"), ..rig } };
        daemon.run();
        daemon.rig.config = daemon.rig.host.json(&format!("cat {dir}/net.d/00-multus.conf"));
        daemon
    }

    /// Starts the process, and waits until it is ready.
    pub(crate) fn run(&self) {
        self.rig.sh(&format!(
            "MULTUS_NODE_NAME={NODE} ./multus-daemon -config daemon.json --api-server https://192.0.2.1 \
                 --service-account-dir account >>daemon.log 2>&1 &
             echo $! >daemon.pid"
        ));
        self.rig.host.until(&format!("{} --fail http://dummy/readyz", self.curl()));
    }

    pub(crate) fn signal(&self, name: &str) {
        self.rig.sh(&format!("kill -{name} $(<daemon.pid)"));
    }

    pub(crate) fn curl(&self) -> String {
        format!("curl --silent --noproxy '*' --unix-socket {}/socket/multus.sock", self.rig.dir)
    }

    /// The status and the JSON that answer a call for `pod`, as Go's clients make it.
    pub(crate) fn post(
        &self,
        path: &str,
        call: &str,
        pod: &str,
        config: &Value,
        attributes: Value,
    ) -> (u16, Value) {
        let (verb, ifname) = call.split_once(' ').unwrap();
        let env = json!({
            "CNI_COMMAND": verb, "CNI_CONTAINERID": pod, "CNI_IFNAME": ifname, "CNI_NETNS": "/run/netns/rig",
            "CNI_ARGS": format!("K8S_POD_NAMESPACE=default;K8S_POD_NAME={pod}"),
        });
        let body =
            json!({"env": env, "config": config.to_string(), "interfaceAttributes": attributes});
        let script = format!(
            "jq '.config |= @base64' | {} --data-binary @- --write-out ' %{{http_code}}' http://dummy{path}",
            self.curl()
        );
        let reply = format!("\t{}", self.rig.host.sh_with(&script, &body.to_string()));
        let (text, status) = reply.rsplit_once([' ', '\t']).unwrap();
        (status.parse().unwrap(), serde_json::from_str(text).unwrap_or_default())
    }
}

/// A pod of the daemon's node.
pub(crate) fn local_pod(name: &str, networks: impl ToString) -> Value {
    let mut pod = idle_pod(name, networks);
    pod["spec"]["nodeName"] = json!(NODE);
    pod
}

/// Without it the control plane would soon delete the node's pods.
pub(crate) fn node() -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}})
}

pub(crate) fn remove_node(lab: &Lab) {
    lab.kubectl(&format!("delete node {NODE}"));
}

pub(crate) fn edit(lab: &Lab, pod: &str, networks: &str) {
    lab.kubectl(&format!("annotate --overwrite pod {pod} {NETWORKS}={}", quote(networks)));
}
