//! `image.sh` for an architecture that the lab cannot run. The lab's tests run the amd64 images.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const PROGRAMS: [&str; 5] = ["ferrule", "multus", "sriov", "sriovdp", "whereabouts"];

/// The header of a static 64-bit Arm executable.
fn arm_header() -> [u8; 64] {
    const EM_AARCH64: u8 = 183;
    let mut header = [0; 64];
    header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    (header[16], header[18], header[20], header[52]) = (2, EM_AARCH64, 1, 64);
    header
}

fn make(dir: &Path, out: &str, arch: &str) -> Output {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/image.sh");
    Command::new(script).args([".", out, arch]).current_dir(dir).output().unwrap()
}

fn member(archive: &Path, name: &str) -> Value {
    let name = name.replace("sha256:", "blobs/sha256/");
    let output = Command::new("tar").arg("-xOf").arg(archive).arg(name).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn images_are_reproducible_and_of_the_binaries_architecture() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    for program in PROGRAMS {
        fs::write(dir.join(program), arm_header()).unwrap();
    }
    for (out, arch) in [("first", "aarch64"), ("second", "arm64")] {
        let output = make(dir, out, arch);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert_eq!(fs::read_dir(dir.join("first")).unwrap().count(), 6);
    let [first, second] = ["first", "second"].map(|out| dir.join(out).join("ferrule-arm64.tar"));
    assert!(fs::read(&first).unwrap() == fs::read(second).unwrap());

    let index = member(&first, "index.json");
    let manifest = member(&first, index["manifests"][0]["digest"].as_str().unwrap());
    let config = member(&first, manifest["config"]["digest"].as_str().unwrap());
    assert_eq!(config["architecture"], "arm64");

    let refusal = make(dir, "third", "amd64");
    assert!(!refusal.status.success());
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("is not built for amd64"));
}
