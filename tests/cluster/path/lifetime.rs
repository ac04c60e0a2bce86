//! A lab of this test's own, interrupted while a node boots.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use ferrule_lab::{Lab, checkout, wait_for};
use rustix::process::{Pid, Signal, kill_process};

#[test]
#[ignore = "needs the lab: make test"]
fn an_interrupted_lab_leaves_no_process_link_or_mount() {
    // Held so that no other test competes, and for the cache that it has filled.
    let lab = Lab::api();
    let filled = lab.share().join("../..").canonicalize().unwrap();
    let surroundings = || {
        let links = fs::read_dir("/sys/class/net").unwrap().map(|link| link.unwrap().file_name());
        (links.collect::<Vec<_>>(), fs::read_to_string("/proc/self/mountinfo").unwrap())
    };
    let before = surroundings();

    for signal in [Signal::INT, Signal::KILL] {
        let cache = tempfile::tempdir_in(env::temp_dir()).unwrap();
        for part in ["tools", "kubernetes", "guest"] {
            for name in [part.to_owned(), format!("{part}.recipe")] {
                symlink(filled.join(&name), cache.path().join(&name)).unwrap();
            }
        }
        fs::write(cache.path().join(".ferrule-lab"), "").unwrap();
        let _ = fs::copy(filled.join("accelerator"), cache.path().join("accelerator"));
        // A shell that starts a background job has it ignore SIGINT, and children inherit that.
        let mut demo = Command::new("env")
            .args(["--default-signal=INT"])
            .arg(checkout().join("dist/lab"))
            .arg("demo")
            .env("FERRULE_CACHE", cache.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let has = |program| processes_of(cache.path()).iter().any(|line| line.contains(program));
        wait_for("QEMU and the API server", || {
            (has("qemu-system") && has("kube-apiserver")).then_some(())
        });

        kill_process(Pid::from_child(&demo), signal).unwrap();
        assert!(!demo.wait().unwrap().success());
        wait_for("the lab's processes to end", || {
            processes_of(cache.path()).is_empty().then_some(())
        });
        assert_eq!(surroundings(), before);
        // Root made some of its files.
        lab.control()
            .sh(&format!("rm -r {}/run", ferrule_lab::quote(&cache.path().to_string_lossy())));
    }
}

#[test]
fn a_folder_that_is_not_the_labs_is_refused_as_its_cache() {
    let cache = tempfile::tempdir().unwrap();
    let kept = cache.path().join("tools");
    fs::write(&kept, "someone's work").unwrap();
    let provision = checkout().join("tests/lab/provision/provision.sh");
    let refusal = Command::new(provision).arg(cache.path()).output().unwrap();
    assert!(!refusal.status.success());
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("set FERRULE_CACHE"));
    assert_eq!(fs::read_to_string(kept).unwrap(), "someone's work");
}

/// The command lines that mention a cache: those of the lab's init, supervisor, machines and control plane.
fn processes_of(cache: &Path) -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let lines =
        processes.filter_map(|process| fs::read_to_string(process.path().join("cmdline")).ok());
    lines.filter(|line| line.contains(&*cache.to_string_lossy())).collect()
}
