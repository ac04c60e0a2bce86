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
        (format!("{run} --peer a --peer-command b"), "cannot be used with"),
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

#[test]
fn a_report_of_format_1_takes_notes_and_waivers_in_a_copy() {
    let dir = folder_with_sample();
    fs::write(dir.path().join("waivers"), "\u{feff}spoofchk: bug #7\r\n").unwrap();
    fs::write(dir.path().join("notes"), "Slot 3,\r\nriser B.\r\n\r\n<b>DAC</b>\r\n").unwrap();
    let command = "report . --waivers waivers --notes notes --note Signed.";
    let (status, text) = hwtests(dir.path(), &format!("{command} --out copy"));
    assert!(status == 0 && text.contains("PASSED (1 failure waived, cut short)"), "{text}");
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    let copy: serde_json::Value = read("copy/report.json").parse().unwrap();
    assert_eq!(copy["notes"], serde_json::json!(["Slot 3, riser B.", "<b>DAC</b>", "Signed."]));

    for (out, expected) in [("", "needs a new folder"), (" --out .", ". is not empty")] {
        let (status, text) = hwtests(dir.path(), &format!("{command}{out}"));
        assert!(status == 2 && text.contains(expected), "{text}");
    }
    assert_eq!(read("report.json"), SAMPLE);
}

#[test]
fn no_file_of_a_redacted_copy_identifies_the_machine() {
    const MAC: [u8; 6] = [0x3c, 0xfd, 0xfe, 0xa1, 0xb2, 0xc3];
    let dir = tempfile::tempdir().unwrap();
    let at = |path: &str| dir.path().join(path);
    fs::create_dir_all(at("run/pcap")).unwrap();
    fs::write(at("run/report.json"), include_str!("report-v1-waived.json")).unwrap();
    let words = [0xa1b2_c3d4_u32, 0x0004_0002, 0, 0, 65535, 1, 0, 0, 19, 19].map(u32::to_le_bytes);
    let capture = [&words.concat()[..], &[0xff; 6], &MAC, b"\x88\xccrack7"].concat();
    fs::write(at("run/pcap/vlan.peer.pcap"), capture).unwrap();

    let (status, text) = hwtests(dir.path(), "report run --redact --out copy");
    assert!(status == 0 && text.contains("PASSED (1 failure waived"), "{text}");
    let files = ["report.json", "report.html", "report.md", "junit.xml", "pcap/vlan.peer.pcap"];
    let copies = files.map(|name| fs::read(at("copy").join(name)).unwrap());
    let has = |file: &[u8], bytes: &[u8]| file.windows(bytes.len()).any(|window| window == bytes);
    for secret in [&b"rack7"[..], b"lab.example", b"SN0042X", b"intel_iommu", b"3c:fd", &MAC] {
        assert!(copies.iter().all(|file| !has(file, secret)), "{}", secret.escape_ascii());
    }
    assert!(has(&copies[1], b"set MAC 02:68:77:ff:00:01") && has(&copies[1], b"AB-12"));
    assert!(has(&copies[4], &[0x02, 0x68, 0x77, 0xff, 0, 1]));
}

#[test]
fn matrix_writes_one_page_and_overwrites_no_run() {
    let dir = folder_with_sample();
    fs::write(dir.path().join("new.json"), include_str!("report-v1-waived.json")).unwrap();
    let (status, text) = hwtests(dir.path(), "matrix . new.json");
    assert!(status == 0 && text.contains("new.json: PASSED"), "{text}");
    assert!(fs::read_to_string(dir.path().join("matrix.html")).unwrap().contains("2 runs"));
    for arguments in ["matrix . --out new.json", "matrix . --out report.html", "matrix . absent"] {
        assert_eq!(hwtests(dir.path(), arguments).0, 2, "{arguments}");
    }
}
