//! Input that is too large or oddly saved.

use std::fs;

use serde_json::{Value, json};

use crate::node::{Node, POD};
use crate::server::{Server, pod};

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
        let server = Server::start(move |_| (200, pod(&annotation)));
        node.assert_refused(node.call("ADD", POD, &node.config_for(&server, json!({}))), expected);
    }
}

#[test]
fn one_definition_named_256_times_is_read_once_and_attached_or_refused_within_64_mib() {
    let numbers = |count| json!(vec![0; count]);
    for (filler, times, fits) in [
        (json!("x".repeat(900 << 10)), 256, false),
        (json!("x".repeat(900 << 10)), 4, true),
        (numbers(130_000), 1, false),
        (numbers(39_000), 256, false),
        (json!(vec![nested(50); 2_500]), 1, false),
        (json!(vec![nested(50); 190]), 1, true),
        (numbers(140), 256, true),
        (json!("x".repeat(15_000)), 256, true),
    ] {
        let node = Node::new();
        let network = json!({"cniVersion": "1.0.0", "type": "keep", "x": filler});
        let server = Server::with_networks(&"a,".repeat(times), json!({"a": network}));
        let config = node.config_for(&server, json!({}));
        match node.call("ADD", POD, &config) {
            added if !fits => node.assert_refused(added, "smaller"),
            added => drop(added.and_then(|_| node.call("DEL", POD, &config)).unwrap()),
        }
        assert_eq!(server.requests("GET /apis").len(), 1);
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
