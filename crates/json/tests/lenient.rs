//! What is accepted, what is refused, and what the refusal says.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ferrule_json::{Error, MAX_BYTES, MAX_DEPTH, from_slice, from_value_with_unknown, parse};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    vlan: Option<u16>,
    trust: bool,
    link_state: Option<State>,
    vendors: Vec<String>,
    ranges: Vec<Range>,
    env: BTreeMap<String, Value>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Auto,
    Enable,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Range {
    subnet: String,
    #[serde(default, deserialize_with = "ferrule_json::empty_as_none")]
    gateway: Option<IpAddr>,
}

const CLEAN: &str = r#"{"vlan": 100, "trust": true, "linkState": "auto", "vendors": ["8086"],
    "ranges": [{"subnet": "s"}], "env": {"Key": "1", "key": null}}"#;

#[test]
fn every_spelling_gives_the_clean_result() {
    let clean: Config = from_slice(CLEAN.as_bytes()).unwrap();
    assert_eq!(
        (clean.vlan, clean.trust, json!(clean.env)),
        (Some(100), true, json!({"Key": "1", "key": null}))
    );
    for (from, to) in [
        ("100", r#"" 100 ""#),
        ("100", r#""0x64""#),
        ("100", "100.0"),
        ("100", r#"1, "VLAN": 2, "vlan": 100, "Vlan": null"#),
        ("true", r#""ON""#),
        ("true", "1"),
        ("linkState", "LINKSTATE"),
        ("auto", "Auto"),
        (r#"["8086"]"#, "8086"),
        (r#""subnet": "s""#, r#""Subnet": "s", "gateway": "", "other": [1]"#),
        ("\n", "\r\n"),
        (r#"{"vlan"#, "\u{feff}{\"vlan"),
    ] {
        assert_eq!(
            from_slice::<Config>(CLEAN.replace(from, to).as_bytes()).as_ref(),
            Ok(&clean),
            "{to}"
        );
    }
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(unit).collect();
        assert_eq!(from_slice::<Config>(&utf16).as_ref(), Ok(&clean));
    }
}

#[test]
fn an_error_has_its_place_and_cause() {
    for (text, message) in [
        (r#"{"vlan": 70000}"#, "vlan: expected 0 to 65535, found integer `70000`"),
        (r#"{"vlan": 1.5}"#, "vlan: expected a whole number, found 1.5"),
        (r#"{"vlan": "1.000"}"#, r#"vlan: expected a whole number, found "1.000""#),
        (r#"{"vlan": ""}"#, r#"vlan: expected a whole number, found """#),
        (r#"{"trust": "a\nb"}"#, r#"trust: expected true or false (or on or off), found "a\nb""#),
        (r#"{"linkState": "up"}"#, r#"linkState: expected one of auto, enable, found "up""#),
        (r#"{"ranges": [{"subnet": "s"}, {}]}"#, r#"ranges[1]: "subnet" is required"#),
        (r#"{"ranges": [{"subnet": []}]}"#, "ranges[0].subnet: expected a string, found a list"),
        ("[]", "expected an object, found a list"),
        (" ", "invalid JSON: the text is empty"),
        ("{\"vlan\": 1,\n}", "invalid JSON: trailing comma at line 2 column 1"),
        (
            "{\n // why\n}",
            "invalid JSON: key must be a string at line 2 column 2 (JSON has no comments)",
        ),
        (
            "{“vlan”: 1}",
            "invalid JSON: key must be a string at line 1 column 2 (use straight double quotes)",
        ),
        ("{} {}", "invalid JSON: trailing characters at line 1 column 4"),
    ] {
        assert_eq!(from_slice::<Config>(text.as_bytes()).unwrap_err().to_string(), message);
    }
}

#[test]
fn unknown_keys_come_with_the_key_that_was_meant() {
    let value =
        json!({"link_state": 1, "vendor": 1, "mtu": 1, "ranges": [{"subnet": "s", "gatewya": 1}]});
    let (_, unknown) = from_value_with_unknown::<Config>(&value).unwrap();
    let found: Vec<_> = unknown.iter().map(|key| (key.path.as_str(), key.suggestion)).collect();
    let expected = [
        ("link_state", Some("linkState")),
        ("vendor", Some("vendors")),
        ("mtu", None),
        ("ranges[0].gatewya", Some("gateway")),
    ];
    assert_eq!(found, expected);
}

#[test]
fn setting_a_key_leaves_no_other_spelling_of_it() {
    let mut object =
        json!({"DeviceId": "theirs", "a": 1, "deviceid": null}).as_object().unwrap().clone();
    assert_eq!(ferrule_json::get(&object, "deviceID"), Some(&json!("theirs")));
    ferrule_json::set(&mut object, "deviceID", "ours");
    assert_eq!(Value::from(object), json!({"a": 1, "deviceID": "ours"}));
}

#[test]
fn the_limits_are_exact() {
    let nested =
        |depth: usize| parse(format!("{}{}", "[".repeat(depth), "]".repeat(depth)).as_bytes());
    nested(MAX_DEPTH).unwrap();
    assert!(
        nested(MAX_DEPTH + 1).unwrap_err().to_string().contains("nested deeper than 64 levels")
    );
    let values = |count: usize| parse(format!("[{}0]", "0,".repeat(count - 2)).as_bytes());
    values(131_072).unwrap();
    assert!(values(131_073).unwrap_err().to_string().contains("more than 131072 values"));
    let padded = |size: usize| parse(format!("1{}", " ".repeat(size - 1)).as_bytes());
    assert_eq!(padded(MAX_BYTES), Ok(json!(1)));
    assert_eq!(padded(MAX_BYTES + 1), Err(Error::TooLarge { limit: MAX_BYTES }));
    assert_eq!(
        ferrule_json::read_up_to(std::io::repeat(0), 10).unwrap_err().kind(),
        std::io::ErrorKind::FileTooLarge
    );
}

/// The clean config with a few of its bytes overwritten.
fn garbled() -> impl Strategy<Value = Vec<u8>> {
    let edit = (1..CLEAN.len(), select(&b"{}[]\",:\\\n 0-.e\xe2\xff"[..]));
    vec(edit, 1..4).prop_map(|edits| {
        let mut text = CLEAN.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte)| text[at] = byte);
        text
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn garbled_text_parses_as_serde_json_parses_it_and_errors_stay_on_one_line(text in garbled()) {
        let parsed = parse(&text);
        prop_assert_eq!(parsed.ok(), serde_json::from_slice::<Value>(&text).ok());
        if let Err(error) = from_slice::<Config>(&text) {
            prop_assert!(!error.to_string().contains('\n'));
        }
    }
}
