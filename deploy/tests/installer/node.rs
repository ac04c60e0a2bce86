//! Scratch folders that stand for a node and an image, and a running installer.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const KUBECONFIG: &str = "conf/multus.d/multus.kubeconfig";
pub(crate) const OURS: &str = "conf/00-multus.conf";
pub(crate) const PRIMARY: &str = "conf/10-flannel.conflist";
pub(crate) const SERVING: &str = "serving pods through";

pub(crate) fn flannel(version: &str) -> Value {
    json!({"name": "cbr0", "cniVersion": version, "plugins": [
        {"type": "flannel", "capabilities": {"bandwidth": false}},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]})
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "waited {TIMEOUT:?} for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Returns once the installer has made a whole pass that began after this call.
pub(crate) fn settle(node: &Node) {
    for _ in 0..2 {
        let token = format!("token-{}", fastrand::u64(..));
        node.write("account/token", &token);
        eventually("a pass", || node.read(KUBECONFIG).contains(&token));
    }
}

pub(crate) struct Node(TempDir);

impl Node {
    pub(crate) fn new() -> Self {
        let node = Self(tempfile::tempdir().unwrap());
        for dir in ["conf", "bin", "image", "account", "private"] {
            fs::create_dir(node.path(dir)).unwrap();
        }
        for name in [
            "ferrule",
            "install_multus",
            "thin_entrypoint",
            "sriov_entrypoint",
            "multus-daemon",
            "cp",
        ] {
            symlink(env!("CARGO_BIN_EXE_ferrule"), node.path("image").join(name)).unwrap();
        }
        for name in ["multus", "sriov"] {
            node.write(&format!("image/{name}"), format!("{name} (Ferrule)"));
        }
        node.write("account/token", "first-token\n");
        node.write("account/ca.crt", "first CA");
        node
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl ToString) {
        let draft = self.path("draft");
        fs::write(&draft, content.to_string()).unwrap();
        fs::rename(draft, self.path(path)).unwrap();
    }

    /// Empty if there is no such file.
    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    /// Null if there is no such file.
    pub(crate) fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap_or_default()
    }

    pub(crate) fn list(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A program of the image and its arguments, separated by spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(self.path("image").join(words.next().unwrap()));
        command.args(words).current_dir(self.0.path()).env_clear().envs([
            ("KUBERNETES_SERVICE_HOST", "::1"),
            ("KUBERNETES_SERVICE_PORT", "6443"),
            ("FERRULE_CNI_CONF_DIR", "conf"),
            ("FERRULE_CNI_BIN_DIR", "bin"),
            ("FERRULE_SRIOV_STATE_DIR", "sriov"),
            ("FERRULE_MULTUS_STATE_DIR", "multus"),
            ("FERRULE_WHEREABOUTS_STATE_DIR", "whereabouts"),
            ("FERRULE_CRIO_SOCKET", "crio.sock"),
        ]);
        command
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(&self, line: &str, message: &str) {
        let mut run = self.start(line);
        assert!(!run.wait().success(), "{line} succeeded");
        assert!(run.log().contains(message), "{line}: {}", run.log());
    }

    pub(crate) fn start(&self, line: &str) -> Running {
        let log = tempfile::NamedTempFile::new().unwrap();
        let child = self.command(line).stderr(log.reopen().unwrap()).spawn().unwrap();
        Running { child, log }
    }
}

/// `/thin_entrypoint`, pointed at the scratch folders.
pub(crate) fn thin(flags: &str) -> String {
    format!(
        "thin_entrypoint --cni-conf-dir=conf --multus-autoconfig-dir=conf --cni-bin-dir=bin
         --multus-bin-file=image/multus --service-account-dir=account {flags}"
    )
}

/// `ferrule install`, likewise.
pub(crate) fn install(flags: &str) -> String {
    format!("ferrule install --from=image --service-account-dir=account {flags}")
}

pub(crate) struct Running {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Running {
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) {
        eventually(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the program to end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Stops it as the kubelet does.
    #[track_caller]
    pub(crate) fn stop(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert!(self.wait().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
