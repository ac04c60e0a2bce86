//! A node in a temporary folder, on which the binary runs with little memory and time.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ferrule_link::Netns;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::Server;

/// 64 MiB of memory, and CPU time, which a busy machine does not stretch. An unoptimised build on a
/// slow processor takes three seconds to attach the largest configs that are accepted.
const CAPPED: [&str; 3] = ["prlimit", "--data=67108864", "--cpu=10"];
const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const POD: &str = "K8S_POD_NAMESPACE=ns;K8S_POD_NAME=pod";

pub(crate) struct Node {
    dir: TempDir,
    /// More variables for the binary.
    pub(crate) env: Vec<(&'static str, String)>,
}

impl Node {
    pub(crate) fn new() -> Self {
        let node = Self { dir: tempfile::tempdir().unwrap(), env: Vec::new() };
        Netns::pinned(node.path("netns")).expect("these tests need root");
        fs::create_dir(node.path("state")).unwrap();
        node.plugin("keep", r#"cat >"$0.input"; echo '{"ips":[{"address":"192.0.2.5/24"}]}'"#);
        node
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn plugin(&self, name: &str, script: &str) {
        fs::write(self.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Makes a file of 1 GiB that takes no room.
    pub(crate) fn inflate(&self, name: &str) -> PathBuf {
        File::options()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();
        self.path(name)
    }

    pub(crate) fn config(&self, keys: Value) -> String {
        let mut config = json!({
            "cniVersion": "1.0.0", "name": "multus", "type": "multus", "apiTimeout": 20,
            "cniDir": self.path("state"), "binDir": self.dir.path(), "confDir": self.path("conf"),
            "kubeletDir": self.path("kubelet"), "deviceInfoDir": self.path("devinfo"),
            "delegates": [{"cniVersion": "1.0.0", "name": "cluster", "type": "keep"}],
        });
        config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        format!("{config:#}")
    }

    /// A config with these keys and this API server.
    pub(crate) fn config_for(&self, server: &Server, mut keys: Value) -> String {
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", server.address)}}],
        });
        self.write("kubeconfig", kubeconfig);
        keys["kubeconfig"] = json!(self.path("kubeconfig"));
        self.config(keys)
    }

    pub(crate) fn write(&self, name: &str, contents: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents.to_string()).unwrap();
    }

    /// Makes a plugin that notes its call, runs `script` and succeeds.
    pub(crate) fn noting(&self, name: &str, script: &str) {
        let note = format!(r#"cat >/dev/null; echo "$CNI_COMMAND {name}" >>"${{0%/*}}/calls""#);
        self.plugin(name, &format!("{note}\n{script}\necho '{{}}'"));
    }

    /// The calls that were noted since this was last asked.
    pub(crate) fn calls(&self) -> String {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        self.write("calls", "");
        calls.lines().collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn call(&self, verb: &str, args: &str, config: &str) -> Result<String, String> {
        fs::write(self.path("stdin"), config).unwrap();
        self.call_again(verb, args)
    }

    pub(crate) fn call_again(&self, verb: &str, args: &str) -> Result<String, String> {
        self.start(verb, &[("CNI_ARGS", args)], MINUTE).wait()
    }

    /// Calls with the config in the file `stdin`, and kills the call at `limit`.
    pub(crate) fn start(&self, verb: &str, env: &[(&str, &str)], limit: Duration) -> Call {
        let child = Command::new("timeout")
            .args(["--signal=KILL", "--foreground", &limit.as_secs().to_string()])
            .args(CAPPED)
            .arg(env!("CARGO_BIN_EXE_multus"))
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("CNI_COMMAND", verb)])
            .envs([("CNI_CONTAINERID", "pod"), ("CNI_IFNAME", "eth0")])
            .env("CNI_NETNS", self.path("netns"))
            .envs(self.env.clone())
            .envs(env.iter().copied())
            .stdin(File::open(self.path("stdin")).unwrap())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        Call(child.unwrap())
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, name: &str) {
        let start = Instant::now();
        while !self.path(name).exists() {
            assert!(start.elapsed() < MINUTE, "{name} did not appear");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, outcome: Result<String, String>, expected: &str) {
        let message = outcome.unwrap_err();
        assert!(message.contains(expected) && message.len() < 400, "{message}");
        assert!(!self.path("keep.input").exists(), "a delegate ran");
    }
}

pub(crate) struct Call(Child);

impl Call {
    /// What the plugin printed, or its error's message, or the signal that ended it.
    pub(crate) fn wait(self) -> Result<String, String> {
        let output = self.0.wait_with_output().unwrap();
        match output.status.code() {
            Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
            Some(1) => {
                let error: Value = serde_json::from_slice(&output.stdout).unwrap();
                Err(error["msg"].as_str().unwrap().to_owned())
            }
            _ => Err(output.status.to_string()),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = Netns::unpin(self.path("netns"));
    }
}
