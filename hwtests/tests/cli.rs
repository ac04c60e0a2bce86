//! The commands that need no card.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

const SAMPLE: &str = include_str!("report-v1.json");

/// The exit status, and all that was printed.
fn hwtests(dir: &Path, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtests"));
    let output = command.args(arguments.split(' ')).current_dir(dir).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn folder_with_sample() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("report.json"), SAMPLE).unwrap();
    dir
}

#[test]
fn report_writes_the_documents_beside_the_json_or_where_it_is_told() {
    let dir = folder_with_sample();
    for (arguments, out) in [("report report.json", "."), ("report . --out a/b", "a/b")] {
        let (status, text) = hwtests(dir.path(), arguments);
        assert!(status == 0 && text.contains("NOT PASSED: 1 pass, 1 fail"), "{text}");
        for name in ["report.html", "report.md", "junit.xml"] {
            assert!(fs::read_to_string(dir.path().join(out).join(name)).unwrap().contains("82576"));
        }
    }
}

#[test]
fn compare_fails_on_a_regression_and_not_on_its_cure() {
    let dir = folder_with_sample();
    let worse = SAMPLE.replace(r#""verdict": "pass""#, r#""verdict": "fail""#);
    fs::write(dir.path().join("worse.json"), worse).unwrap();
    let (status, text) = hwtests(dir.path(), "compare . worse.json");
    assert!(status == 1 && text.contains("Regressions\n  vlan: pass -> fail"), "{text}");
    let (status, text) = hwtests(dir.path(), "compare worse.json .");
    assert!(status == 0 && text.contains("Improvements\n  vlan: fail -> pass"), "{text}");
}

#[test]
fn bad_input_is_named_before_any_port_is_touched() {
    let dir = folder_with_sample();
    fs::write(dir.path().join("torn.json"), &SAMPLE[..100]).unwrap();
    let run = "run --pf no-such-port --bin-dir . --out out";
    for (arguments, expected) in [
        ("compare . torn.json".into(), "cannot read torn.json"),
        (format!("{run} --only vlans"), r#"did you mean "vlan"?"#),
        (format!("{run} --claims absent"), "--claims absent: No such file"),
        (run.into(), "has neither sriov nor sriovdp"),
    ] {
        let (status, text) = hwtests(dir.path(), &arguments);
        assert!(status == 2 && text.contains(expected), "{arguments}: {text}");
    }
    assert!(!dir.path().join("out").exists());
}

/// Release 0.1.0's one public item, and its flags. The tests above use the other commands.
#[test]
fn every_released_command_and_flag_is_accepted() {
    let _: fn() -> ExitCode = ferrule_hwtests::main;
    let dir = folder_with_sample();
    fs::write(dir.path().join("claims"), "vlan\n").unwrap();
    for platform in ["emulated", "hardware"] {
        let arguments = format!(
            "run --pf no-such-port --peer no-such-peer --bin-dir . --out out --only tagging,mac \
             --skip qinq --disruptive --claims claims --platform {platform} --quick --frames 1 \
             --cycles 1 --kills 1 --guest-vlans 1 --stream-rate 1 --rate-ms 100 --reaction-ms 10 \
             --settle-ms 100"
        );
        let (_, text) = hwtests(dir.path(), &arguments);
        assert!(text.contains("has neither sriov nor sriovdp"), "{text}");
    }
    for (arguments, expected) in
        [("list", "vlan-isolation"), ("restore --help", "killed"), ("--version", "hwtests 0.")]
    {
        let (status, text) = hwtests(dir.path(), arguments);
        assert!(status == 0 && text.contains(expected), "{arguments}: {text}");
    }
}
