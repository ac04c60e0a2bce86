//! `sriovdp` on the emulated cards, under a real kubelet and containerd.

mod claims;
mod containers;
mod following;
mod matrix;
mod peers;
mod policies;
mod slow;
mod uplink;

use ferrule_lab::{Lab, Node};
use serde_json::{Value, json};

/// With the slow rescan out of reach, only events can explain what a test sees.
const EVENTS_ONLY: &str = "-rescan-seconds 3600 -listen 127.0.0.1:9808";
const CHECKPOINT: &str = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

/// Shell functions for the node.
///
/// `offered POOL N` waits until the kubelet has N healthy devices of a pool, which its checkpoint
/// shows well before the API server does. `timed POOL N` also prints how many milliseconds after
/// its call the kubelet wrote that down.
const FUNCTIONS: &str = r#"
    offered() {
        until jq -e --arg pool "intel.com/$1" ".Data.RegisteredDevices[\$pool] | length == $2" "$checkpoint" >/dev/null
        do sleep 0.05; done
    }
    timed() {
        local start=${EPOCHREALTIME/./} end
        offered "$@"
        end=$(stat -c %.6Y "$checkpoint")
        echo $(((${end/./} - start) / 1000))
    }
    get() { busybox wget -qO- "http://127.0.0.1:9808/$1" 2>/dev/null; }
    shows() { until [[ $(get metrics) = *"$1"* ]]; do sleep 0.05; done; }
    logged() { until [[ $(journalctl -I -u sriovdp -o cat) = *"$1"* ]]; do sleep 0.1; done; }
    to_vfio() {
        local function=/sys/bus/pci/devices/$1
        [ -d /sys/module/vfio_pci ] || modprobe vfio-pci
        echo vfio-pci >"$function/driver_override"
        [ ! -e "$function/driver" ] || echo "$1" >"$function/driver/unbind"
        echo "$1" >/sys/bus/pci/drivers_probe
    }
"#;

#[track_caller]
fn sh(node: &Node, script: &str) -> String {
    node.sh(&format!("checkpoint={CHECKPOINT}\n{FUNCTIONS}\n{script}"))
}

fn config(pools: Value) -> Value {
    json!({"resourceList": pools})
}

/// The process of a running pod's container.
fn pid(lab: &Lab, pod: &str) -> String {
    let id = lab.kubectl(&format!(
        "get pod {pod} -o jsonpath={{.status.containerStatuses[0].containerID}}"
    ));
    let task = id.trim_start_matches("containerd://");
    lab.node()
        .sh(&format!("cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/{task}/init.pid"))
}

/// The `PCIDEVICE_` variables of a process, sorted.
fn variables(node: &Node, pid: &str) -> Vec<String> {
    node.sh(&format!("tr '\\0' '\\n' </proc/{pid}/environ | grep ^PCIDEVICE_ | sort"))
        .lines()
        .map(String::from)
        .collect()
}
