//! Labs of these tests' own, which are interrupted or made to hang while a node boots.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command};

use ferrule_lab::{Lab, checkout, quote, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// `lab demo`, with a cache of its own that borrows the parts of the tests' one.
struct Demo<'a> {
    lab: &'a Lab,
    cache: TempDir,
    process: Child,
}

impl<'a> Demo<'a> {
    /// `lab` is held so that no other test competes.
    fn start(lab: &'a Lab) -> Self {
        let filled = lab.share().join("../..").canonicalize().unwrap();
        let cache = tempfile::tempdir().unwrap();
        for part in ["tools", "kubernetes", "guest"] {
            for name in [part.to_owned(), format!("{part}.recipe")] {
                symlink(filled.join(&name), cache.path().join(&name)).unwrap();
            }
        }
        fs::write(cache.path().join(".ferrule-lab"), "").unwrap();
        let _ = fs::copy(filled.join("accelerator"), cache.path().join("accelerator"));
        let output = File::create(cache.path().join("output")).unwrap();
        // A shell that starts a background job has it ignore SIGINT, and children inherit that.
        let process = Command::new("env")
            .args(["--default-signal=INT"])
            .arg(checkout().join("dist/lab"))
            .arg("demo")
            .env("FERRULE_CACHE", cache.path())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        Self { lab, cache, process }
    }

    fn output(&self) -> String {
        fs::read_to_string(self.cache.path().join("output")).unwrap()
    }

    fn wait_for_its_end(&mut self) {
        assert!(!self.process.wait().unwrap().success());
        wait_for("the lab's processes to end", || {
            processes_of(self.cache.path()).is_empty().then_some(())
        });
        // Root made some of its files.
        let cache = quote(&self.cache.path().to_string_lossy());
        self.lab.control().sh(&format!("cd {cache}; rm -rf run failures"));
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_interrupted_lab_leaves_no_process_link_or_mount() {
    let lab = Lab::api();
    let surroundings = || {
        let links = fs::read_dir("/sys/class/net").unwrap().map(|link| link.unwrap().file_name());
        (links.collect::<Vec<_>>(), fs::read_to_string("/proc/self/mountinfo").unwrap())
    };
    let before = surroundings();

    for signal in [Signal::INT, Signal::KILL] {
        let mut demo = Demo::start(&lab);
        let has = |program| processes_of(demo.cache.path()).iter().any(|it| it.contains(program));
        wait_for("QEMU and the API server", || {
            (has("qemu-system") && has("kube-apiserver")).then_some(())
        });
        kill_process(Pid::from_child(&demo.process), signal).unwrap();
        demo.wait_for_its_end();
        assert_eq!(surroundings(), before);
    }
}

/// No real hang can be ordered, so the test writes what the kernel would.
#[test]
#[ignore = "needs the lab: make test"]
fn a_node_that_hangs_is_booted_again_and_at_last_given_up_in_plain_words() {
    let lab = Lab::api();
    let mut demo = Demo::start(&lab);
    let consoles =
        format!("{}/run/logs/*-console.log", quote(&demo.cache.path().to_string_lossy()));
    wait_for("the demo to give up", || {
        lab.control().sh(&format!(
            r"shopt -s nullglob
              printf '\nrcu: Possible timer handling issue on cpu=1\n' | tee --append {consoles}"
        ));
        demo.process.try_wait().unwrap()
    });
    let output = demo.output();
    assert_eq!(output.matches("node1 hung, for its console says").count(), 2, "{output}");
    for part in [
        "FAILED while waiting for node1 to boot.\nnode1 hung at each of 3 boots",
        "The end of node1's console log:",
        "    rcu: Possible timer handling issue",
        "The whole logs are in",
        "What to try:",
    ] {
        assert!(output.contains(part), "no {part:?} in {output}");
    }
    assert!(!output.contains("panic") && !output.contains("BACKTRACE"), "{output}");
    demo.wait_for_its_end();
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
