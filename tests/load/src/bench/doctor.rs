//! `ferrule doctor` and `status` in a cluster of growing size, with records as the Go programs write them.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ferrule_lab::{IMAGE, nad, quote};
use serde_json::{Value, json};

use super::programs::Programs;
use super::table::{OURS, Table};
use crate::call::shell;

const ROUNDS: usize = 3;
/// Pods. There are two definitions for five of them, and one attachment on this node for five.
const SIZES: [usize; 2] = [1_250, 5_000];
/// What a sidecar injector and `kubectl apply` make of a pod, and a long list of routes of a definition.
const PADDING: usize = 16 << 10;
const WORK: &str = "/run/work";

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    let mut present = 0;
    for pods in SIZES {
        create(present..pods)?;
        (present / 5..pods / 5).try_for_each(write_records)?;
        present = pods;
        for _ in 0..ROUNDS {
            for (name, flags) in [("doctor", "--kubeconfig \"$KUBECONFIG\""), ("status", "")] {
                let work = format!("{name}, {pods} pods and {} definitions", pods * 2 / 5);
                let start = Instant::now();
                let peak = run(&programs.ours.join("ferrule"), &format!("{name} {flags}"), pods)?;
                table.add_time(&work, OURS, start.elapsed());
                table.add_memory(&format!("{work}, peak RSS"), OURS, peak);
            }
        }
    }
    // One by one, the next user of the cluster would wait for minutes.
    shell("kubectl delete --raw '/api/v1/namespaces/default/pods?gracePeriodSeconds=0' >/dev/null
           kubectl delete --raw /apis/k8s.cni.cncf.io/v1/namespaces/default/network-attachment-definitions >/dev/null")
        .map(drop)
}

/// Gives the peak RSS in KiB.
fn run(program: &Path, verb: &str, pods: usize) -> Result<f64> {
    let script = format!(
        "exec time -f %M -qo peak {} {verb} -o json --cni-conf-dir conf --sriov-state-dir sriov --multus-state-dir multus",
        quote(&program.to_string_lossy())
    );
    let mut command = Command::new("sh");
    let output =
        command.args(["-c", &script]).current_dir(WORK).stderr(Stdio::inherit()).output()?;
    let rows: Vec<Value> =
        serde_json::from_slice(&output.stdout).context("it printed no report")?;
    ensure!(rows.iter().all(|row| row["level"] != "skipped"), "doctor did not read the cluster");
    ensure!(rows.len() >= pods / 5, "{verb} did not read the records");
    Ok(fs::read_to_string(Path::new(WORK).join("peak"))?.trim().parse()?)
}

fn create(pods: Range<usize>) -> Result<()> {
    let padding = "x".repeat(PADDING);
    let definitions = (pods.start * 2 / 5..pods.end * 2 / 5).map(|index| {
        let ipam = json!({"type": "host-local", "subnet": "198.18.0.0/16"});
        let config =
            json!({"cniVersion": "1.0.0", "type": "sriov", "ipam": ipam, "comment": padding});
        nad(&format!("n{index}"), Some("example.com/vf"), &config)
    });
    let pods = pods.clone().map(|index| {
        let annotations =
            json!({"k8s.v1.cni.cncf.io/networks": format!("n{}", index * 2 / 5), "padding": padding});
        let containers = json!([{"name": "main", "image": IMAGE}]);
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("p{index}"), "annotations": annotations},
            "spec": {"schedulerName": "none", "containers": containers},
        })
    });
    let items: Vec<_> = definitions.chain(pods).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    fs::write(Path::new(WORK).join("objects.json"), list.to_string())?;
    shell(&format!("kubectl create --validate=false -f {WORK}/objects.json >/dev/null")).map(drop)
}

/// The attachment of a sandbox that is gone, so that each is looked into and reported.
fn write_records(index: usize) -> Result<()> {
    let (work, container) = (Path::new(WORK), format!("{index:064x}"));
    let device = format!("0000:{:02x}:{:02x}.{}", 0x80 + index / 256, index / 8 % 32, index % 8);
    let record = json!({
        "name": "net", "type": "sriov", "deviceID": device, "Master": "pf", "VFID": index,
        "OrigVfState": {"HostIFName": format!("vf{index}")},
        "ipam": {"type": "host-local", "dataDir": work.join("leases")},
    });
    // {"name":"net","type":"sriov"}
    let delegates = json!([{"Bytes": "eyJuYW1lIjoibmV0IiwidHlwZSI6InNyaW92In0="}]);
    for (path, text) in [
        (format!("sriov/{container}-net1"), record.to_string()),
        (format!("sriov/pci/{device}"), format!("/run/netns/gone{index}")),
        (
            format!("leases/net/198.18.{}.{}", index / 250, index % 250 + 2),
            format!("{container}\r\nnet1"),
        ),
        (format!("multus/{container}"), delegates.to_string()),
    ] {
        let path = work.join(path);
        fs::create_dir_all(path.parent().context("it is in a folder")?)?;
        fs::write(path, text)?;
    }
    Ok(())
}
