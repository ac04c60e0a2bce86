//! The real binary, with little memory and time, on input that is too large or oddly saved.
//! The pod's namespace takes root.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use ferrule_link::Netns;
use ferrule_multus::NETWORKS_ANNOTATION;
use serde_json::{Value, json};
use tempfile::TempDir;

/// 64 MiB of memory and three seconds of CPU time, which a busy machine does not stretch.
const CAPPED: [&str; 4] = ["60", "prlimit", "--data=67108864", "--cpu=3"];
const POD: &str = "K8S_POD_NAMESPACE=ns;K8S_POD_NAME=pod";

struct Node(TempDir);

impl Node {
    fn new() -> Self {
        let node = Self(tempfile::tempdir().unwrap());
        Netns::pinned(node.path("netns")).expect("these tests need root");
        fs::create_dir(node.path("state")).unwrap();
        node.plugin("keep", r#"cat >"$0.input"; echo '{"ips":[{"address":"192.0.2.5/24"}]}'"#);
        node
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn plugin(&self, name: &str, script: &str) {
        fs::write(self.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Makes a file of 1 GiB that takes no room.
    fn inflate(&self, name: &str) -> PathBuf {
        File::options()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();
        self.path(name)
    }

    fn config(&self, keys: Value) -> String {
        let mut config = json!({
            "cniVersion": "1.0.0", "name": "multus", "type": "multus", "apiTimeout": 20,
            "cniDir": self.path("state"), "binDir": self.0.path(), "confDir": self.path("conf"),
            "kubeletDir": self.path("kubelet"), "deviceInfoDir": self.path("devinfo"),
            "delegates": [{"cniVersion": "1.0.0", "name": "cluster", "type": "keep"}],
        });
        config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        format!("{config:#}")
    }

    /// A config whose API server, on loopback, has one answer: a pod with this annotation.
    fn config_for_pod(&self, annotation: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        });
        fs::write(self.path("kubeconfig"), kubeconfig.to_string()).unwrap();
        let metadata = json!({"name": "pod", "namespace": "ns", "uid": "u", "annotations": {NETWORKS_ANNOTATION: annotation}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}, "status": {}});
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            // The plugin hangs up on an answer that is too long.
            let _ = stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{pod}").as_bytes());
        });
        self.config(json!({"kubeconfig": self.path("kubeconfig")}))
    }

    fn call(&self, verb: &str, args: &str, config: &str) -> Result<String, String> {
        fs::write(self.path("stdin"), config).unwrap();
        self.call_again(verb, args)
    }

    /// What the plugin printed, or its error's message.
    fn call_again(&self, verb: &str, args: &str) -> Result<String, String> {
        let output = Command::new("timeout")
            .args(CAPPED)
            .arg(env!("CARGO_BIN_EXE_multus"))
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("CNI_COMMAND", verb), ("CNI_ARGS", args)])
            .envs([("CNI_CONTAINERID", "pod"), ("CNI_IFNAME", "eth0")])
            .env("CNI_NETNS", self.path("netns"))
            .stdin(File::open(self.path("stdin")).unwrap())
            .output()
            .unwrap();
        match output.status.code() {
            Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
            Some(1) => {
                let error: Value = serde_json::from_slice(&output.stdout).unwrap();
                Err(error["msg"].as_str().unwrap().to_owned())
            }
            _ => panic!("{output:?}"),
        }
    }

    #[track_caller]
    fn assert_refused(&self, outcome: Result<String, String>, expected: &str) {
        let message = outcome.unwrap_err();
        assert!(message.contains(expected) && message.len() < 400, "{message}");
        assert!(!self.path("keep.input").exists(), "a delegate ran");
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = Netns::unpin(self.path("netns"));
    }
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(0), |inner, _| json!([inner]))
}

#[test]
fn a_config_or_arguments_past_their_limits_are_refused() {
    let node = Node::new();
    let long = format!("K={}", "v".repeat(16 << 10));
    node.assert_refused(node.call("ADD", &long, &node.config(json!({}))), "longer than 16 KiB");
    node.inflate("stdin");
    node.assert_refused(node.call_again("ADD", ""), "limit of 1048576 bytes");

    let on_disk = json!({"clusterNetwork": node.inflate("cluster.conf")});
    for (keys, expected) in [
        (on_disk, "cluster.conf: larger than the limit of 1048576 bytes"),
        (json!({"x": nested(64)}), "nested deeper than 64 levels at line"),
        // It would lie deeper in the record, which DEL could then not read.
        (json!({"runtimeConfig": {"x": nested(62)}}), "cannot be recorded"),
    ] {
        node.assert_refused(node.call("ADD", "", &node.config(keys)), expected);
    }
    node.call("ADD", &long[..16 << 10], &node.config(json!({"x": nested(63)}))).unwrap();
}

#[test]
fn an_annotation_past_its_limits_is_refused() {
    let node = Node::new();
    for (annotation, expected) in [
        ("a".repeat((64 << 10) + 1), "limit of 65536 bytes"),
        ("a,".repeat(257), "257 networks are more than the limit of 256"),
        (json!(vec![json!({}); 20_000]).to_string(), "20000 networks are more than the limit"),
        ("[".repeat(64 << 10), "nested deeper than 64 levels"),
        (json!({"name": "a", "cni-args": {"x": nested(16)}}).to_string(), "deeper than 16 levels"),
        ("a".repeat(4 << 20), "answer: larger than the limit of 4194304 bytes"),
    ] {
        node.assert_refused(node.call("ADD", POD, &node.config_for_pod(&annotation)), expected);
    }
}

#[test]
fn a_huge_record_is_refused_and_kept() {
    let node = Node::new();
    let record = node.inflate("state/pod");
    let outcome = node.call("DEL", "", &node.config(json!({})));
    node.assert_refused(outcome, "state/pod: larger than the limit of 16777216 bytes");
    assert!(record.exists());
}

#[test]
fn a_delegate_that_floods_its_output_fails_and_is_undone() {
    let node = Node::new();
    node.plugin("flood", r#"[ "$CNI_COMMAND" = DEL ] || head -c 128M /dev/zero"#);
    let config = node.config(json!({"delegates": [{"name": "cluster", "type": "flood"}]}));
    node.assert_refused(node.call("ADD", "", &config), "limit of 1048576 bytes");
    assert!(!node.path("state/pod").exists());
}

#[test]
fn a_config_as_people_save_it_gives_the_clean_result_or_its_faults_place() {
    let node = Node::new();
    let clean = node.config(json!({}));
    let attach = |config: &str| {
        let result = node.call("ADD", "", config).unwrap();
        let delegated = fs::read_to_string(node.path("keep.input")).unwrap();
        node.call("DEL", "", config).unwrap();
        fs::remove_file(node.path("keep.input")).unwrap();
        (result, delegated)
    };
    let saved = format!("\u{feff}{clean}\n")
        .replace('\n', "\r\n")
        .replace("cniVersion", "CNIVersion")
        .replace("delegates", "Delegates")
        .replace(": 20", ": \"20\"");
    assert_eq!(attach(&saved), attach(&clean));

    let comma = node.call("ADD", "", &clean.replace("\"keep\"", "\"keep\","));
    node.assert_refused(comma, "trailing comma at line 16 column 5");
    let unit = node.call("ADD", "", &clean.replace(": 20", ": \"20s\""));
    node.assert_refused(unit, r#"apiTimeout: expected a whole number, found "20s""#);
}
