use std::fs;

use ferrule_cni::log::{Level, Log};
use ferrule_cni::{AddResult, Args, ContainerId, IfName, Mac, Version, files};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

#[test]
fn a_result_takes_the_form_of_each_version() {
    let route = |dst, gw| json!({"dst": dst, "gw": gw});
    let (v4, v6) = (route("0.0.0.0/0", "10.0.0.1"), route("::/0", "2001:db8::1"));
    let newest = json!({
        "cniVersion": "1.1.0",
        "interfaces": [{"name": "net1", "mtu": 9000, "sandbox": "/n", "pciID": "0000:03:02.0"}],
        "ips": [{"interface": 0, "address": "10.0.0.2/24", "gateway": "10.0.0.1"}, {"address": "2001:db8::2/64"}],
        "routes": [v4, v6],
        "dns": {"domain": "d"},
    });
    let middle = json!({
        "cniVersion": "0.4.0",
        "interfaces": [{"name": "net1", "sandbox": "/n"}],
        "ips": [{"version": "4", "interface": 0, "address": "10.0.0.2/24", "gateway": "10.0.0.1"},
            {"version": "6", "address": "2001:db8::2/64"}],
        "routes": [v4, v6],
        "dns": {"domain": "d"},
    });
    let oldest = json!({
        "cniVersion": "0.2.0",
        "ip4": {"ip": "10.0.0.2/24", "gateway": "10.0.0.1", "routes": [v4]},
        "ip6": {"ip": "2001:db8::2/64", "routes": [v6]},
        "dns": {"domain": "d"},
    });
    let result = AddResult::from_json(&newest).unwrap();
    for (version, form) in
        [(Version::V1_1_0, newest), (Version::V0_4_0, middle), (Version::V0_2_0, oldest)]
    {
        assert_eq!(result.to_json(version), form);
        assert_eq!(AddResult::from_json(&form).unwrap().to_json(version), form);
    }
    let unindexed =
        AddResult::from_slice(br#"{"ips": [{"address": "10.0.0.2/24", "interface": -1}]}"#)
            .unwrap();
    assert_eq!(unindexed.ips[0].interface, None);
}

#[test]
fn a_mac_is_read_in_each_notation_and_no_other() {
    for text in ["02:00:00:ab:cd:ef", "02-00-00-AB-CD-EF", "0200.00ab.cdef", " 020000abcdef "] {
        assert_eq!(text.parse::<Mac>().unwrap().to_string(), "02:00:00:ab:cd:ef");
    }
    for text in [
        "",
        "2:0:0:ab:cd:ef",
        "02:00:00:ab:cd",
        "02:00:00:ab:cd:ef:01",
        "+2:00:00:ab:cd:ef",
        "02:00-00:ab:cd:ef",
    ] {
        text.parse::<Mac>().unwrap_err();
    }
}

fn word() -> impl Strategy<Value = String> {
    vec(select(&['a', 'b', '.', '/', ';', '=', '\0', ' '][..]), 0..5).prop_map(String::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_name_leaves_its_folder_and_no_value_adds_a_pair(key in word(), value in word()) {
        if key.parse::<ContainerId>().is_ok() || key.parse::<IfName>().is_ok() {
            prop_assert_eq!(std::path::Path::new(&key).file_name(), Some(key.as_ref()));
        }
        let mut args: Args = "first=1;first=2;".parse().unwrap();
        let pairs = 1 + usize::from(args.set(&key, &value).is_ok());
        let reread: Args = args.to_string().parse().unwrap();
        prop_assert_eq!((reread.iter().count(), reread.get("first")), (pairs, Some("2")));
        prop_assert_eq!(reread, args);
    }
}

#[test]
fn a_killed_writers_draft_is_cleared() {
    let dir = tempfile::tempdir().unwrap();
    let (path, draft) = (dir.path().join("f"), dir.path().join(".f.new"));
    fs::write(&draft, "half").unwrap();
    files::replace(&path, b"whole", 0o600).unwrap();
    files::sync(&path).unwrap();
    assert_eq!(files::read(&path, 5).unwrap().unwrap(), b"whole");
    assert!(files::read(&path, 4).unwrap_err().to_string().contains("/f: larger than the limit"));
    fs::write(&draft, "half").unwrap();
    files::remove(&path).unwrap();
    files::remove(&path).unwrap();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_log_entry_is_one_line_at_or_above_the_level() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("new/log");
    let log = Log::new(Level::from_name("Verbose").unwrap(), "pod a", Some(&path), false);
    log.info("one\n[error] forged");
    log.debug("hidden");
    let text = fs::read_to_string(path).unwrap();
    assert_eq!(text.split_once("Z ").unwrap().1, "[info] pod a: one [error] forged\n");
}
