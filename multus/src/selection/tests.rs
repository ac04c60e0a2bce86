use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use super::*;

fn summary(text: &str) -> Vec<String> {
    let name = |selection: &Selection| match &selection.interface {
        Some(interface) => format!("{selection}@{interface}"),
        None => selection.to_string(),
    };
    parse_networks(text, "own").unwrap().iter().map(name).collect()
}

const FULL: &str = r#"[{"Name": "a", "namespace": "ns", "interface": "data0", "mac": "02-00-00-AB-CD-EF",
    "ips": ["10.0.0.2/24", "2001:DB8:0::2"], "infiniband-guid": "24:8A:07:03:00:8D:AE:2F", "deviceID": "0000:03:02.0",
    "portMappings": [{"hostPort": "8080", "containerPort": 80}, {"hostPort": 53, "containerPort": 53, "protocol": "UDP"}],
    "bandwidth": {"ingressRate": 2048}, "cni-args": {"Key": [1]}, "default-route": ["10.0.0.1"],
    "ipam-claim-reference": "vm", "org.example.key": 1}]"#;

#[test]
fn both_forms_name_the_same_networks() {
    let expected = ["own/a", "ns/b.c@data0", "own/a"];
    assert_eq!(summary(" a,\r\n ns / b.c @ data0 , a,"), expected);
    let json = r#"[{"name":"a"},{"name":"b.c","namespace":"ns","interfaceRequest":"data0"},{"name":"a","mac":""}]"#;
    assert_eq!(summary(json), expected);
    assert_eq!(summary(r#"{"name":"a"}"#), ["own/a"]);
    for nothing in ["", " \n", "[]"] {
        assert_eq!(summary(nothing), [""; 0]);
    }
}

#[test]
fn every_key_is_written_out_anew() {
    let (selections, unknown) = parse(FULL, "own").unwrap();
    let selection = &selections[0];
    assert_eq!(unknown, []);
    assert_eq!(selection.mac.unwrap().to_string(), "02:00:00:ab:cd:ef");
    assert_eq!(
        selection.ips().iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["10.0.0.2/24", "2001:db8::2"]
    );
    assert_eq!(selection.infiniband_guid.unwrap().to_string(), "24:8a:07:03:00:8d:ae:2f");
    assert_eq!(
        json!(selection.port_mappings),
        json!([{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"},
            {"hostPort": 53, "containerPort": 53, "protocol": "udp"}])
    );
    assert_eq!(json!(selection.cni_args), json!({"Key": [1]}));
    assert_eq!(json!(selection.default_route), json!(["10.0.0.1"]));
}

#[test]
fn a_misspelt_key_is_reported() {
    let (_, unknown) = parse(r#"[{"name":"a","defaultRoute":["10.0.0.1"]}]"#, "own").unwrap();
    assert_eq!(
        unknown[0].to_string(),
        r#"unknown key "[0].defaultRoute"; did you mean "default-route"?"#
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let nested = |depth| {
        format!(r#"[{{"name":"a","cni-args":{{"k":{}{}}}}}]"#, "[".repeat(depth), "]".repeat(depth))
    };
    let with = |keys: &str| format!(r#"[{{"name":"a",{keys}}}]"#);
    for (text, cause) in [
        ("a/b/c".to_owned(), "invalid network name"),
        ("../secrets".to_owned(), "invalid namespace"),
        ("a b".to_owned(), "invalid network name"),
        ("a@../../x".to_owned(), "invalid interface name"),
        ("a@sixteen-letters1".to_owned(), "invalid interface name"),
        (r#"[{"name":"a?watch=1"}]"#.to_owned(), "invalid network name"),
        (r#"[{"namespace":"a"}]"#.to_owned(), "invalid network name"),
        ("[null]".to_owned(), "invalid network name"),
        (r#"[{"name":"a"},]"#.to_owned(), "trailing comma at line 1 column 15"),
        (with(r#""mac":"02:00:00:00:00:01;VLAN=5""#), "[0].mac: invalid MAC address"),
        (
            with(r#""ips":["10.0.0.1;GATEWAY=1"]"#),
            "[0].ips: 10.0.0.1;GATEWAY=1: write an IP address",
        ),
        (with(r#""ips":["010.0.0.1/24"]"#), "write an IP address"),
        (with(r#""default-route":["10.0.0.1/24"]"#), "[0].default-route: 10.0.0.1/24"),
        (
            with(r#""portMappings":[{"hostPort":70000,"containerPort":1}]"#),
            "[0].portMappings[0].hostPort",
        ),
        (
            with(r#""portMappings":[{"hostPort":1,"containerPort":1,"protocol":"tcp -j"}]"#),
            "expected one of",
        ),
        (nested(16), "deeper than 16 levels"),
        (nested(20_000), "deeper than 64 levels"),
        ("a,".repeat(257), "limit of 256"),
        ("a".repeat(70_000), "limit of 65536 bytes"),
    ] {
        let error = parse_networks(&text, "own").unwrap_err().to_string();
        assert!(error.contains(cause) && error.len() < 300, "{text:.80}: {error}");
    }
}

#[test]
fn whatever_parses_is_safe_in_a_url_a_path_and_cni_args() {
    let edit = (any::<Index>(), select(Vec::from_iter(";=/.%?#@,\"\\\0 é1a".chars())));
    let inputs = (select(vec![FULL, "ns/a@net9,b"]), prop::collection::vec(edit, 1..4));
    let accepted = Cell::new(0);
    let mut runner = TestRunner::new(ProptestConfig {
        cases: 5_000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let outcome = runner.run(&inputs, |(text, edits)| {
        let mut text: Vec<char> = text.chars().collect();
        for (at, replacement) in edits {
            *at.get_mut(&mut text) = replacement;
        }
        for selection in parse_networks(&String::from_iter(text), "own").unwrap_or_default() {
            accepted.update(|count| count + 1);
            let url = selection.to_string();
            prop_assert_eq!(url.matches('/').count(), 1);
            prop_assert!(!url.contains(['?', '#', '%']) && !url.contains(".."));
            let interface = selection.interface.as_ref().map_or("", IfName::as_str);
            prop_assert!(!interface.contains(['/', '\0']));
            prop_assert!(
                selection.ips().iter().all(|ip| !ip.to_string().contains([';', '=', ',']))
            );
        }
        Ok(())
    });
    outcome.unwrap();
    // Or the edits are so harsh that nothing was checked.
    assert!(accepted.get() > 500, "{accepted:?}");
}
