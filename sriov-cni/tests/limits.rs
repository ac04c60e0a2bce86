//! The real binary, with little memory and time, on input that is too large or oddly saved.
//! It runs in namespaces of its own, with a temporary folder for `/var/lib`, which takes root.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use ferrule_link::{Netlink, Netns};
use serde_json::{Value, json};
use tempfile::TempDir;

/// 64 MiB of memory and three seconds of CPU time, which a busy machine does not stretch.
const CAPPED: &str =
    r#"mount --bind "$1" /var/lib && exec timeout 60 prlimit --data=67108864 --cpu=3 "$0""#;
const RECORD: &str = "cni/sriov/pod-net1";

/// The node `n0`, with the link `lent` and one pod.
struct Host {
    dir: TempDir,
    netns: Netns,
}

impl Host {
    fn new() -> Self {
        let netns = Netns::anonymous().expect("these tests need root");
        Netlink::open_in(&netns).unwrap().add_veth("lent", "peer").unwrap();
        let host = Self { dir: tempfile::tempdir().unwrap(), netns };
        Netns::pinned(host.path("netns")).unwrap();
        fs::create_dir_all(host.path("cni/sriov")).unwrap();
        fs::write(host.path("cni/sriov/node-name"), "n0").unwrap();
        host
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Makes a file 1 GiB long, which takes no room.
    fn inflate(&self, name: &str) -> PathBuf {
        let file = File::options().create(true).append(true).open(self.path(name));
        file.unwrap().set_len(1 << 30).unwrap();
        self.path(name)
    }

    fn call(&self, verb: &str, config: &str) -> Result<Value, String> {
        fs::write(self.path("stdin"), config).unwrap();
        self.call_again(verb, "")
    }

    /// What the plugin printed, or its error's message.
    fn call_again(&self, verb: &str, args: &str) -> Result<Value, String> {
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "sh", "-c", CAPPED, env!("CARGO_BIN_EXE_sriov")])
            .arg(self.dir.path())
            .env_clear()
            .envs([("CNI_NETNS", self.path("netns")), ("CNI_PATH", self.path(""))])
            .envs([("CNI_COMMAND", verb), ("CNI_CONTAINERID", "pod"), ("CNI_IFNAME", "net1")])
            .envs([("CNI_ARGS", args), ("PATH", "/usr/bin:/bin")])
            .stdin(File::open(self.path("stdin")).unwrap());
        let output = self.netns.run(|| command.output()).unwrap().unwrap();
        let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        match (output.status.code(), printed["msg"].as_str()) {
            (Some(0), _) => Ok(printed),
            (Some(1), Some(message)) => Err(message.to_owned()),
            _ => panic!("{output:?}"),
        }
    }

    #[track_caller]
    fn assert_refused(&self, outcome: Result<Value, String>, expected: &str) {
        let message = outcome.unwrap_err();
        assert!(message.contains(expected) && message.len() < 400, "{message}");
        self.assert_untouched();
    }

    #[track_caller]
    fn assert_untouched(&self) {
        Netlink::open_in(&self.netns).unwrap().link_by_name("lent").unwrap();
        assert!(!self.path(RECORD).exists());
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = Netns::unpin(self.path("netns"));
    }
}

fn config(ipam: Value) -> String {
    let config = json!({
        "cniVersion": "1.1.0", "name": "net", "type": "sriov",
        "master": "lent", "pfOnly": true, "mtu": 1400, "ipam": ipam,
    });
    format!("{config:#}")
}

fn sliced(nodes: usize, slices: u64) -> String {
    let nodes: Vec<_> = (0..nodes).map(|number| format!("n{number}")).collect();
    config(
        json!({"type": "node-ranges", "subnet": "192.0.2.0/24", "nodes": nodes, "slices": slices}),
    )
}

#[test]
fn a_config_or_arguments_past_their_limits_are_refused() {
    let host = Host::new();
    symlink("/bin/false", host.path("external")).unwrap();
    let nested = |levels| (0..levels).fold(json!(0), |inner, _| json!([inner]));
    let resolv = host.inflate("resolv.conf");
    for (config, expected) in [
        (config(json!({"x": nested(63)})), "nested deeper than 64 levels at line"),
        // It would lie deeper in the record, which DEL could then not read.
        (config(json!({"type": "external", "x": nested(60)})), "cannot record"),
        (
            config(json!({"type": "host-local", "subnet": "192.0.2.0/24", "resolvConf": resolv})),
            "resolv.conf: larger than the limit of 65536 bytes",
        ),
        (sliced(50_000, 50_000), "too small for 50000 slices"),
        (sliced(1, u64::MAX), "too small for 18446744073709551615 slices"),
    ] {
        host.assert_refused(host.call("ADD", &config), expected);
    }
    let long = format!("K={}", "v".repeat(16 << 10));
    host.assert_refused(host.call_again("ADD", &long), "longer than 16 KiB");
    host.inflate("cni/sriov/node-name");
    host.assert_refused(host.call("ADD", &sliced(1, 1)), "larger than the limit of 1024 bytes");
    host.inflate("stdin");
    host.assert_refused(host.call_again("ADD", ""), "larger than the limit of 1048576 bytes");
}

#[test]
fn the_widest_range_costs_no_more_than_a_small_one() {
    let widest = config(json!({"type": "host-local", "subnet": "::/0"}));
    assert_eq!(Host::new().call("STATUS", &widest), Ok(Value::Null));
}

#[test]
fn a_huge_record_counts_as_torn_and_its_address_is_freed() {
    let (host, config) = (Host::new(), sliced(2, 2));
    fs::create_dir_all(host.path("cni/networks/net")).unwrap();
    let lease = host.path("cni/networks/net/192.0.2.2");
    fs::write(&lease, "pod\r\nnet1").unwrap();
    host.inflate(RECORD);
    host.inflate("cni/networks/net/192.0.2.3");
    host.call("DEL", &config).unwrap();
    assert!(!lease.exists());
    host.assert_untouched();
}

#[test]
fn a_config_as_people_save_it_gives_the_clean_result_or_its_faults_place() {
    let (host, clean) = (Host::new(), sliced(2, 4));
    let attach = |config: &str| {
        let result = host.call("ADD", config).unwrap();
        host.call("DEL", config).unwrap();
        // Or the next lease would be the next address.
        fs::remove_dir_all(host.path("cni/networks")).unwrap();
        result
    };
    let saved = format!("\u{feff}{clean}\n")
        .replace('\n', "\r\n")
        .replace("\"pfOnly\": true", "\"PFOnly\": \"true\"")
        .replace("subnet", "Subnet")
        .replace("1400", "\"1400\"");
    let result = attach(&saved);
    assert_eq!((&result["interfaces"][0]["mtu"], &result), (&json!(1400), &attach(&clean)));

    let comma = host.call("ADD", &clean.replace("\"n1\"", "\"n1\","));
    host.assert_refused(comma, "trailing comma at line 14 column 5");
    let word = host.call("ADD", &clean.replace(": 4", ": \"four\""));
    host.assert_refused(word, r#"ipam.slices: expected a whole number, found "four""#);
}
