//! `ferrule validate` on the examples, and on the mistakes that a new user makes in them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const VALUES: &str = include_str!("../examples/kernel-vf.yaml");
const PODS: &str = include_str!("../examples/pods/kernel-vf.yaml");

/// The exit code and the output.
fn validate(flags: &str, files: &[(&str, &[u8])]) -> (i32, String) {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ferrule"));
    command.current_dir(&dir).arg("validate").args(flags.split_whitespace());
    for (name, bytes) in files {
        fs::write(dir.path().join(name), bytes).unwrap();
        command.arg(name);
    }
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

/// Each finding as `file: place: level: message; fix`, after one edit of the example.
fn findings(from: &str, to: &str) -> Vec<String> {
    assert!(VALUES.contains(from) || PODS.contains(from), "{from}");
    let [values, pods] = [VALUES, PODS].map(|text| text.replace(from, to));
    let (code, output) =
        validate("-o json", &[("values.yaml", values.as_bytes()), ("pods.yaml", pods.as_bytes())]);
    let rows: Vec<Value> = serde_json::from_str(&output).unwrap();
    assert_eq!(code == 1, rows.iter().any(|row| row["level"] == "problem"), "{output}");
    let line = |row: &Value| {
        let [file, place, level, message, fix] =
            ["file", "place", "level", "message", "fix"].map(|key| row[key].as_str().unwrap());
        format!("{file}: {place}: {level}: {message}; {fix}")
    };
    rows.iter().map(line).collect()
}

#[test]
fn every_example_is_clean_with_its_pods() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    for pods in examples.join("pods").read_dir().unwrap().map(Result::unwrap) {
        let name = pods.file_name().into_string().unwrap();
        let values = fs::read(examples.join(name.replace("-in-pod", ""))).unwrap();
        let files = [("values.yaml", &values[..]), ("pods.yaml", &fs::read(pods.path()).unwrap())];
        let (code, output) = validate("--strict", &files);
        assert!(code == 0 && output.starts_with("No mistake"), "{name}: {output}");
    }
}

#[test]
fn each_mistake_is_named_where_it_was_made() {
    const NETWORK: &str = "values.yaml: networks[0]";
    const POD: &str = "pods.yaml: Pod left";
    let asks = |entry| format!(r#"networks: '[{{"name": "vlan100", {entry}}}]'"#);
    let (mac, typo) = (asks(r#""mac": "02:00:00:00:00:01""#), asks(r#""interfase": "a""#));
    for (from, to, place, expected) in [
        (
            "vlan: 100",
            "vlanId: 100",
            NETWORK,
            r#"warning: unknown key "vlanId"; did you mean "vlan"?"#,
        ),
        ("vlan: 100", "spoofcheck: 'on'", NETWORK, r#"did you mean "spoofchk"?"#),
        ("vlan: 100", "vlan: 5000", NETWORK, "problem: vlan"),
        ("    pool: sriov\n", "", NETWORK, "problem: VF pci addr is required"),
        ("pool: sriov", "pool: other", NETWORK, r#"is named "other""#),
        ("type: node-ranges", "type: sriov", NETWORK, "hands out no addresses"),
        ("type: sriov", "type: SR-IOV", NETWORK, r#"did you mean "sriov"?"#),
        ("kind: Pod", "kind: pod", "pods.yaml: pod left", r#"did you mean "Pod"?"#),
        (PODS, "", "pods.yaml", "it is empty"),
        ("100.0/24", "100.0/33", NETWORK, "subnet"),
        ("        slices: 4\n", "", NETWORK, r#"set "slices": 2"#),
        ("drivers:", "pfName:", "values.yaml: pools", r#"did you mean "pfNames"?"#),
        ("drivers: [iavf, ixgbevf, igbvf]", "devices: [0x154c]", "values.yaml: pools", "in quotes"),
        ("networks:\n", "installer: {prot: 1}\nnetworks:\n", "values.yaml", "installer.prot"),
        ("networks:\n", "network:\n", "values.yaml", r#"no value "network""#),
        (
            "networks:\n",
            "multus: {apiTimeout: 0}\nnetworks:\n",
            "values.yaml: multus",
            "apiTimeout",
        ),
        ("    selectors:", "\tselectors:", "values.yaml", "found a tab at line 4"),
        ("type: node-ranges", "type: static", POD, r#""ips": ["#),
        ("networks: vlan100", "networks: vlan10", POD, "defines the network default/vlan10"),
        ("networks: vlan100", "networks: other/vlan100", POD, "write default/vlan100"),
        ("networks: vlan100", "networks: vlan100,vlan100", POD, "set `intel.com/sriov: 2`"),
        ("networks: vlan100", &typo, POD, r#"did you mean "interface"?"#),
        ("networks: vlan100", &mac, "pods.yaml: Pod right", "Pod left has 02:00:00:00:00:01"),
    ] {
        let found = findings(from, to);
        let is_named = |line: &String| line.starts_with(place) && line.contains(expected);
        assert!(found.iter().any(is_named), "{to:?}: {found:#?}");
    }
}

#[test]
fn mistakes_in_policies_and_in_whereabouts_keys_are_named() {
    const POLICIES: &str = include_str!("../examples/policies.yaml");
    const WHEREABOUTS: &str = include_str!("../examples/whereabouts.yaml");
    for (values, from, to, expected) in [
        (POLICIES, "", "", "No mistake in 1 pool, 1 network and 2 pods."),
        (POLICIES, "numVfs: 7", "numVfs: 7\n    vdpaType: vhost", "vdpaType"),
        (POLICIES, "numVfs: 7", "numVf: 7", "numVfs"),
        (POLICIES, "pf0,", "pf0#4-9,", "names VF 9, so numVfs must be at least 10"),
        (WHEREABOUTS, "", "", "No mistake in 1 pool, 1 network and 2 pods."),
        (WHEREABOUTS, "gateway:", "gatway:", r#"did you mean "gateway"?"#),
        (WHEREABOUTS, "100.0/24", "100.0/33", "198.51.100.0/33"),
        (WHEREABOUTS, "gateway: 198.51.100.1", "node_slice_size: /26", "node_slice_size"),
    ] {
        let values = values.replace(from, to);
        let files = [("values.yaml", values.as_bytes()), ("pods.yaml", PODS.as_bytes())];
        let (code, output) = validate("--strict", &files);
        assert!(code == i32::from(from != to) && output.contains(expected), "{to:?}: {output}");
    }
}

#[test]
fn with_the_injector_a_pod_needs_no_request() {
    let pods = PODS.replace("intel.com/sriov", "cpu");
    for (enabled, code) in [(true, 0), (false, 1)] {
        let values = format!("{VALUES}injector: {{enabled: {enabled}}}\n");
        let files = [("values.yaml", values.as_bytes()), ("pods.yaml", pods.as_bytes())];
        assert_eq!(validate("--strict", &files).0, code);
    }
}

#[test]
fn a_pool_config_and_a_definition_are_checked_against_each_other() {
    let pools = br#"{"resourceList": [{"resourceName": "fast", "selectors": {}}]}"#;
    let definition = br#"
        kind: NetworkAttachmentDefinition
        metadata: {name: a, annotations: {k8s.v1.cni.cncf.io/resourceName: intel.com/slow}}
        spec: {config: '{"type": "sriov"}'}"#;
    let files = [("pools.json", &pools[..]), ("a.yaml", definition)];
    let expected = "a.yaml: NetworkAttachmentDefinition a: warning: no pool here is named intel.com/slow\n    \
                    fix: unless another plugin serves it, use one of intel.com/fast\n";
    assert_eq!(validate("", &files), (0, expected.into()));
    assert_eq!(validate("--strict", &files).0, 1);
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    let saved = format!("\u{feff}{}", VALUES.replace('\n', "\r\n"));
    let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [VALUES.as_bytes(), saved.as_bytes(), &wide] {
        let expected = "No mistake in 1 pool, 1 network and 0 pods.\n";
        assert_eq!(validate("", &[("values.yaml", bytes)]), (0, expected.into()));
    }
}

#[test]
fn a_tenants_text_reaches_no_terminal_raw() {
    let pod = br#"{"kind": "Pod", "metadata": {"name": "\u001b[2J\u202e\u009b", "annotations": {"k8s.v1.cni.cncf.io/networks": "["}}}"#;
    for flags in ["", "-o json"] {
        let (code, output) = validate(flags, &[("pod.json", pod)]);
        assert!(code == 1 && !output.contains(['\x1b', '\u{202e}', '\u{9b}']), "{output:?}");
    }
}

#[test]
fn a_claims_parameters_are_read_as_the_driver_reads_them() {
    const DRIVER: &str = "sriovnetwork.k8snetworkplumbingwg.io";
    let parameters = format!("{{apiVersion: {DRIVER}/v1alpha1, kind: VfConfig, ifNam: a}}");
    let config = format!(
        "      config: [{{opaque: {{driver: {DRIVER}, parameters: {parameters}}}}}]\n      requests:"
    );
    let pods = include_str!("../examples/pods/dra.yaml").replace("      requests:", &config);
    let (code, output) = validate("", &[("pods.yaml", pods.as_bytes())]);
    assert!(
        code == 1 && output.contains("one-vf: problem: VfConfig") && output.contains("\"ifName\"?"),
        "{output}"
    );
}
