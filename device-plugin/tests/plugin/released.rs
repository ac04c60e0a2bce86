//! What users of release 0.1.0 rely on: its public items, flags, metrics, files and answers.

use std::ffi::OsString;
use std::process::ExitCode;

use serde_json::{Value, json};

use crate::rig::{Rig, free_address, http_get};

/// Each device's `state: reason` in a dry run, but for the first, which is the PF.
fn dry_run(rig: &Rig, flags: &str) -> Vec<String> {
    let output = rig.run(&format!("--dry-run=json {flags}"));
    assert!(output.status.success(), "{flags}: {output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let row = |device: &Value| match (device["state"].as_str(), device["reason"].as_str()) {
        (state, Some(reason)) => format!("{}: {reason}", state.unwrap()),
        (state, None) => state.unwrap().to_owned(),
    };
    report["devices"].as_array().unwrap()[1..].iter().map(row).collect()
}

#[test]
fn the_public_items_keep_their_signatures() {
    let _: fn(Vec<OsString>) -> ExitCode = ferrule_device_plugin::main;
    let notes: fn(&[u8]) -> Vec<String> = ferrule_device_plugin::migration_notes;
    assert_eq!(notes(br#"{"resourceList": [{"resourceName": "a", "selectors": {}}]}"#), [""; 0]);
}

/// The rig itself passes the flags that name its folders, and `-rescan-seconds`.
#[test]
fn every_flag_is_accepted() {
    let rig = Rig::with_one_pool();
    for flags in [
        "--resource-prefix a.io --use-cdi --listen :9808 --kubelet-host-dir /k --registration auto",
        "--use-cdi=false --listen 127.0.0.1:9808 --registration watcher --log-level 4 --log-dir a",
        "--registration direct -v 4 --v 4 -log_dir a --dry-run=table --dry-run=json",
        "-logtostderr -alsologtostderr=true -stderrthreshold 2 -vmodule a=1 -log_backtrace_at a:1",
        "-log_link a -logbuflevel -1",
    ] {
        assert_eq!(dry_run(&rig, flags), ["healthy"; 2]);
    }
    assert!(rig.run("--version").stdout.starts_with(b"sriovdp 0."));
}

#[tokio::test]
async fn the_metrics_keep_their_names_types_and_labels() {
    let (rig, address) = (Rig::with_one_pool(), free_address());
    let _plugin = rig.start(&format!("-listen {address}"));
    rig.pool("a").await.next().await;

    let reply = http_get(address, "/metrics");
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("content-type: text/plain; version=0.0.4; charset=utf-8"), "{head}");
    let without_value = |line: &str| match line.starts_with('#') {
        true => line.to_owned(),
        false => line.rsplit_once(' ').unwrap().0.to_owned(),
    };
    // The format gives the order of families and of samples no meaning.
    let [found, released] = [body, include_str!("../samples/metrics-v1.txt")].map(|text| {
        let mut lines: Vec<_> = text.lines().map(without_value).collect();
        lines.sort();
        lines
    });
    assert_eq!(released.iter().find(|line| !found.contains(line)), None);
}

#[test]
fn an_earlier_process_is_remembered_by_its_files() {
    let rig = Rig::with_one_pool();
    rig.write("info/.sriovdp-uplinks", include_str!("../samples/uplinks-v1.txt"));
    rig.write(
        "info/intel.com-old-0000:11:00.1-device.json",
        include_str!("../samples/device-info-v1.json"),
    );
    rig.write("k/device-plugins/kubelet_internal_checkpoint", "{");
    let states = dry_run(&rig, "");
    assert_eq!(states[0], "excluded: intel.com/a: it carries the default route");
    assert!(states[1].starts_with("waiting: a pod may hold it"), "{states:?}");
}

#[test]
fn a_vf_that_no_pod_holds_is_unhealthy_only_for_these_uses() {
    let rig = Rig::new();
    let vfs = rig.add_ice(1, 9);
    let vf = |n: usize| vfs[n].clone();
    rig.tree.stack("bond0", "ice1v1");
    vf(2).without("net/ice1v2");
    vf(3).without("net");
    vf(4).without("net").driver("vfio-pci").iommu_group(4).attribute("enable", "0");
    vf(5).without("net").driver("vfio-pci").iommu_group(5).attribute("enable", "1");
    vf(6).without("net").driver("uio_pci_generic").attribute("enable", "1");
    vf(7).without("net").without("driver");
    vf(8).attribute("enable", "1");
    rig.configure(json!([{"resourceName": "a", "selectors": {}}]));
    rig.hold("intel.com/a", &[]);
    assert_eq!(
        dry_run(&rig, ""),
        [
            "healthy",
            "unhealthy: the host uses it under bond0, and no pod holds it",
            "unhealthy: it is in another network namespace, and no pod holds it",
            // Its driver makes no netdev, as with vDPA.
            "healthy",
            "healthy",
            "unhealthy: a process has it open through vfio, and no pod holds it",
            "healthy",
            "excluded: intel.com/a: it has no driver",
            "healthy",
        ]
    );
}
