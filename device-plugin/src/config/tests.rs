use anyhow::Result;
use proptest::collection::vec;
use proptest::prelude::{any, prop_assert, proptest};
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::*;

fn parse(text: &str) -> Result<Config> {
    Config::parse(text.as_bytes(), "intel.com", &Config::default())
}

fn only(pool: &Value) -> Result<Config> {
    parse(&json!({"resourceList": [pool]}).to_string())
}

#[test]
fn what_people_plainly_mean_is_read_as_the_clean_form() {
    let clean = r#"{"resourceList":[{"resourceName":"a","selectors":[{"vendors":["8086"],"devices":["154c"],
        "pciAddresses":["0000:3b:02.0"],"pfNames":["eth0#0,2-3"],"isRdma":true,"drivers":["a,]"]}]}]}"#;
    let sloppy = "\u{feff}{\"ResourceList\":[{\"resourcename\":\"a\",\"deviceType\":\"\",\"SelectorObj\":null,\r\n\
        \"selectors\":{\"Vendors\":8086,\"devices\":[\"0x154C\",],\"pciAddresses\":\"3B:02.0\",\"_comment\":\"x\",\
        \"pfNames\":[\"eth0#0, 2-3\"],\"IsRdma\":\"true\",\"vdpaType\":\"\",\"pKeys\":null,\"drivers\":[\"a,]\"]},\r\n}]}";
    let (clean, sloppy) = (parse(clean).unwrap(), parse(sloppy).unwrap());
    assert_eq!(clean.pools, sloppy.pools);
    assert!(clean.warnings.is_empty());
    assert!(
        matches!(&sloppy.warnings[..], [warning] if warning.contains("trailing comma at line 2"))
    );
    let empty = |lists| {
        parse(&format!(r#"{{"resourceList": [{{"resourceName": "a", "selectors": {lists}}}]}}"#))
    };
    assert_eq!(empty(r#"{"drivers": [,]}"#).unwrap().pools, empty("{,}").unwrap().pools);
}

#[test]
fn a_file_with_no_good_pool_is_an_error_that_names_the_place() {
    for (text, expected) in [
        ("", "the text is empty"),
        ("{\"resourceList\":[{\n  {}}]}", "line 2 column 3"),
        (r#"{"resourceList":null}"#, "resourceList has no pool"),
        (r#"{"resourcesList":[{}]}"#, r#"did you mean "resourceList"?"#),
        (
            r#"{"resourceList":[{"selectors":{}}]}"#,
            r#"resourceList[0]: "resourceName" is required"#,
        ),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_wrong_value_or_the_loss_of_its_only_filter_makes_a_pool_bad() {
    for (keys, expected) in [
        (
            json!({"selectors": {"pfName": ["eth0"]}}),
            r#"selectors: unknown key "pfName"; did you mean "pfNames"?"#,
        ),
        (
            json!({"selectors": [{}, {"nics": ["eth0"]}]}),
            r#"selectors[1]: unknown key "nics"; the selectors are"#,
        ),
        (json!({"selector": {}}), r#"did you mean "selectors"?"#),
        (json!({"selectors": null}), r#""selectors" is required"#),
        (json!({"selectors": []}), "empty list"),
        (json!({"selectors": [null]}), "expected an object"),
        (
            json!({"selectors": {}, "vendors": ["8086"]}),
            r#""vendors", which belongs inside "selectors""#,
        ),
        (json!({"selectors": {}, "vdpaType": "vhost"}), "would take every device"),
        (json!({"selectors": {}, "pfName": "eth0"}), r#"did you mean "pfNames" inside"#),
        (json!({"selectors": {}, "selector": {"drivers": ["a"]}}), r#"did you mean "selectors"?"#),
        (json!({"selectors": {}, "deviceTyp": "accelerator"}), r#"did you mean "deviceType"?"#),
        (json!({"selectors": {}, "device_type": "gpu"}), r#"did you mean "deviceType"?"#),
        (json!({"selectors": {}, "type": "accelerator"}), r#"did you mean "deviceType"?"#),
        (json!({"selectors": {"drivers": ""}}), "drivers: expected a list"),
        (
            json!({"selectors": {"vendors": ["intel"]}}),
            r#"vendors[0]: "intel" is not four hex digits"#,
        ),
        (json!({"selectors": {"pfNames": ["eth0#"]}}), "needs indexes"),
        (json!({"selectors": {"pfNames": ["eth0#5-2"]}}), "rising ranges"),
        (json!({"selectors": {"pfNames": ["eth0,eth1"]}}), "is not one PF"),
        (json!({"selectors": {"rootDevices": ["eth0#1"]}}), "is not a PCI address"),
        (json!({"selectors": {"isRdma": true, "vdpaType": "vhost"}}), "exclude each other"),
        (json!({"selectors": {"pfNames": ["a"]}, "deviceType": "accelerator"}), "does not apply"),
        (json!({"selectors": {}, "deviceType": "auxNetDevice"}), "needs \"auxTypes\""),
        (
            json!({"selectors": {"auxTypes": ["eth"]}, "deviceType": "auxNetDevice"}),
            "expected one of sf",
        ),
        (json!({"selectors": {}, "deviceType": "gpu"}), "deviceType: expected netDevice"),
        (json!({"selectors": {}, "resourceName": "../a"}), "must be up to 63 letters"),
        (json!({"selectors": {}, "resourcePrefix": "../a"}), "must be a domain name"),
    ] {
        let mut pool = json!({"resourceName": "a"});
        pool.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        let error = only(&pool).unwrap_err().to_string();
        assert!(error.contains(expected), "{pool}: {error}");
    }
}

#[test]
fn a_stray_key_that_cannot_widen_a_pool_leaves_it_good() {
    let pool = json!({"resourceName": "a", "selectors": {},
        "isRdma": false, "deviceTyp": "netDevice", "needVhostNet": true, "owner": "me"});
    let config = only(&pool).unwrap();
    assert_eq!((config.pools.len(), config.errors.len(), config.warnings.len()), (1, 0, 3));
}

#[test]
fn a_key_that_go_ignores_is_ignored_with_a_warning() {
    let vendors = json!({"vendors": ["8086"]});
    for (keys, expected) in [
        (json!({"selectors": {}, "isRdma": true}), r#"ignoring "isRdma", which belongs inside"#),
        (json!({"selectors": vendors, "is_rdma": true}), r#"did you mean "isRdma" inside"#),
        (json!({"selectors": vendors, "pfNames": ["a"]}), "which belongs inside"),
        (json!({"selectors": {"vendors": "8086", "pfName": "a"}}), r#"did you mean "pfNames"?"#),
        (json!({"selectors": [{"vendors": "8086", "newer": 1}]}), "selectors[0]: ignoring unknown"),
        (json!({"selectors": {"vendors": "8086", "auxTypes": "sf"}}), "does not apply"),
    ] {
        let mut pool = json!({"resourceName": "a"});
        pool.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        let config = only(&pool).unwrap();
        assert!(matches!(&config.warnings[..], [one] if one.contains(expected)), "{config:?}");
        let filter = if keys["isRdma"] == true { &json!({}) } else { &vendors };
        let clean = only(&json!({"resourceName": "a", "selectors": filter})).unwrap();
        assert_eq!(config.pools, clean.pools);
    }
}

#[test]
fn a_bad_pool_is_withheld_or_keeps_its_last_good_definition() {
    let text = |key: &str| {
        let pools = json!([
            {"resourceName": "a", "selectors": {key: ["eth0"]}},
            {"resourceName": "b", "selectors": {}, "excludeTopolgy": true},
            {"resourceName": "b", "resourcePrefix": "intel.com", "selectors": {}},
        ]);
        json!({"resourceList": pools}).to_string()
    };
    let fresh = parse(&text("pfName")).unwrap();
    assert_eq!(fresh.pools.len(), 1);
    assert!(fresh.errors[0].starts_with("resourceList[0] (intel.com/a) is withheld: "));
    assert_eq!(
        fresh.errors[1],
        "resourceList[2] (intel.com/b) is withheld: an earlier pool has that name"
    );
    assert!(fresh.warnings[0].ends_with(r#"did you mean "excludeTopology"?"#));

    let good = parse(&text("pfNames")).unwrap();
    let reloaded = Config::parse(text("pfName").as_bytes(), "intel.com", &good).unwrap();
    assert_eq!(reloaded.pools, good.pools);
    assert!(reloaded.errors[0].contains("keeps its last good definition"));
}

proptest! {
    #![proptest_config(crate::seeded::cases(3000))]

    #[test]
    fn a_damaged_file_gives_a_one_line_error_or_pools_with_safe_names(
        damage in vec((any::<Index>(), select(&b"\"\\/,#-.:[]{}n0a \xc3"[..])), 1..4),
    ) {
        let mut text = br#"{"resourceList":[{"resourceName":"a","resourcePrefix":"b.io","additionalInfo":{"*":{"k":"v"}},
            "selectors":[{"vendors":["8086"],"pfNames":["e#0,2-3"],"rootDevices":["01:00.0#1"]}]}]}"#.to_vec();
        for (place, byte) in damage {
            *place.get_mut(&mut text) = byte;
        }
        let messages = match Config::parse(&text, "intel.com", &Config::default()) {
            Ok(config) => {
                prop_assert!(config.pools.iter().all(|pool| pool.resource.matches('/').count() == 1));
                [config.errors, config.warnings, migration_notes(&text)].concat()
            }
            Err(error) => vec![format!("{error:#}")],
        };
        prop_assert!(messages.iter().all(|message| !message.contains('\n')), "{messages:?}");
    }
}

#[test]
fn migration_notes_name_only_what_go_reads_differently() {
    let notes = |selectors: Value| {
        migration_notes(
            json!({"resourceList": [{"resourceName": "a", "selectors": selectors}]})
                .to_string()
                .as_bytes(),
        )
    };
    let alike = json!({"vendors": ["15b3"], "rootDevices": ["0000:3B:00.0#1-2"], "pKeys": ["0x8001"], "IsRdma": false});
    assert_eq!(notes(alike), [""; 0]);
    assert_eq!(
        notes(json!([{"vendors": ["0x8086"], "devices": [1889], "pfNames": ["eth0#0", "ETH0#3"]}])),
        [
            r#"vendors: "0x8086" matches nothing in Go's plugin; it will match as "8086""#,
            "devices: Go's plugin drops the pool for this value's type; it will be offered",
            r#"pfNames: Go's plugin ignores "ETH0#3", a PF's second entry; it will count"#,
        ]
        .map(|note| format!("resourceList[0].selectors[0].{note}"))
    );
    assert!(notes(json!({"vendor": ["8086"]}))[0].ends_with("sriovdp will not start"));
}
