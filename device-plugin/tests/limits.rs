//! The real binary's dry run, with little memory and time, on input that is too large or oddly saved.

use std::fs::{self, File};
use std::process::Command;

use ferrule_kubelet::KubeletDir;
use ferrule_pci::fake::Tree;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The container's 64 MiB of memory, and three seconds of CPU time, which a busy machine does not stretch.
const CAPPED: [&str; 4] = ["60", "prlimit", "--data=67108864", "--cpu=3"];

/// A node with one VF, of the PF `port0`.
fn node() -> TempDir {
    let node = tempfile::tempdir().unwrap();
    let tree = Tree::new(node.path().join("sys"));
    let pf = tree.function("10:00.0", 0x8086, 0x1592).driver("ice").netdev("port0");
    tree.function("11:00.0", 0x8086, 0x1889).vf_of(&pf).driver("iavf").netdev("port0v0");
    fs::create_dir_all(KubeletDir::new(node.path()).device_plugins()).unwrap();
    node
}

fn config(name: &str, pf: &str) -> String {
    let selectors = json!({"vendors": ["8086"], "pfNames": [pf]});
    let pool = json!({"resourceName": name, "carrierDampingSeconds": 5, "selectors": selectors});
    format!("{:#}", json!({"resourceList": [pool]}))
}

fn dry_run(node: &TempDir, config: &str) -> Result<Value, String> {
    fs::write(node.path().join("config.json"), config).unwrap();
    dry_run_again(node)
}

/// The report, or the log of a failure.
fn dry_run_again(node: &TempDir) -> Result<Value, String> {
    let output = Command::new("timeout")
        .args(CAPPED)
        .args([env!("CARGO_BIN_EXE_sriovdp"), "--dry-run=json", "--config-file=config.json"])
        .args(["--kubelet-dir=.", "--device-info-dir=devinfo", "--cdi-dir=cdi", "--sysfs-root"])
        .arg(node.path().join("sys"))
        .current_dir(node)
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    match output.status.code() {
        Some(0) => Ok(serde_json::from_slice(&output.stdout).unwrap()),
        Some(1) => Err(log),
        _ => panic!("{}: {log}", output.status),
    }
}

#[track_caller]
fn assert_refused(outcome: Result<Value, String>, expected: &str) {
    let log = outcome.unwrap_err();
    assert!(log.contains("config.json") && log.contains(expected) && log.len() < 1000, "{log}");
}

#[test]
fn a_config_past_its_limits_is_refused() {
    let node = node();
    for (config, expected) in [
        ("[".repeat(1 << 20), "nested deeper than 64 levels at line 1"),
        (config(&"a".repeat(500_000), "port0"), "must be up to 63 letters"),
        (config("a", "port0#0-4294967296"), "needs indexes or rising ranges"),
        (json!({"resourceList": vec![0; 500_000]}).to_string(), "more than 131072 values"),
    ] {
        assert_refused(dry_run(&node, &config), expected);
    }
    File::create(node.path().join("config.json")).unwrap().set_len(1 << 30).unwrap();
    assert_refused(dry_run_again(&node), "larger than the limit of 1048576 bytes");
}

#[test]
fn the_widest_index_ranges_cost_no_more_than_small_ones() {
    let widest = format!("port0#{}", vec!["0-4294967295"; 50_000].join(","));
    assert_eq!(dry_run(&node(), &config("a", &widest)).unwrap()["pools"][0]["healthy"], 1);
}

#[test]
fn a_huge_checkpoint_is_not_read() {
    let node = node();
    let checkpoint = KubeletDir::new(node.path()).checkpoint();
    File::create(&checkpoint).unwrap().set_len(1 << 30).unwrap();
    dry_run(&node, &config("a", "port0")).unwrap();
    let error = ferrule_kubelet::Checkpoint::read(&checkpoint).unwrap_err().to_string();
    assert!(error.ends_with("larger than the limit of 64 MiB"), "{error}");
}

#[test]
fn a_config_as_people_save_it_gives_the_clean_result_or_its_faults_place() {
    let (node, clean) = (node(), config("a", "port0#0"));
    let saved = format!("\u{feff}{clean}\n")
        .replace('\n', "\r\n")
        .replace("pfNames", "PFNames")
        .replace(": 5", ": \"5\"")
        .replace("\"8086\"", "8086,");
    let [clean_report, report] = [&clean, &saved].map(|text| dry_run(&node, text).unwrap());
    assert_eq!(report["pools"][0]["healthy"], 1);
    assert_eq!(report["devices"], clean_report["devices"]);
    assert!(report["warnings"][0].as_str().unwrap().contains("trailing comma at line 9 column 9"));

    assert_refused(dry_run(&node, &clean.replace("5,", "5")), "at line 6 column 7");
}
