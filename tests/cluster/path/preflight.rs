//! What a machine lacks is named before the build. Each lack is made in a mount namespace of the test's own.

use std::fs;
use std::process::Command;

use ferrule_lab::checkout;

/// The script's complaints, after `prepare` has run in a folder that is first on `PATH`.
fn complaints(prepare: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("meminfo"), "MemAvailable: 1048576 kB\n").unwrap();
    let script = format!(
        r#"fake() {{ printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }}
           mkdir cache; PATH=$PWD:$PATH; fake cargo true; fake rustc 'echo rustc 1.100.0'
           {prepare}
           exec "$0" cache cache"#
    );
    let output = Command::new("unshare")
        .args(["--mount", "bash", "-ec", &script])
        .arg(checkout().join("scripts/preflight.sh"))
        .current_dir(dir.path())
        .output()
        .unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.success(), text.is_empty(), "{text}");
    text
}

#[test]
fn each_lack_is_named_with_its_fix() {
    let control = complaints("");
    for (prepare, lack, fix) in [
        ("fake rustc 'echo rustc 1.85.1'", "Rust 1.95: it has 1.85.1", "rustup update"),
        ("fake cargo false", "lacks Rust 1.95.", "install rustup"),
        ("fake id 'echo 1000'; fake sudo false", "lacks root", "install sudo"),
        ("mount --bind meminfo /proc/meminfo", "free memory: it has 1024 MiB", "8 GiB"),
        ("mount -t tmpfs -o size=5M none cache", "cache: 5 MiB are free", "FERRULE_CACHE"),
        ("fake unshare 'echo not permitted; false'", "namespaces (not permitted)", "--privileged"),
        ("mount -t tmpfs none /dev/net", "lacks tap devices", "modprobe"),
    ] {
        let text = complaints(prepare);
        assert!(text.contains(lack) && text.contains(fix), "{prepare}: {text}");
        assert!(!control.contains(lack), "{control}");
    }
}
