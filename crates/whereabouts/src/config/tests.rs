use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::range::address_in;

fn request(ipam: &Value) -> Request {
    Request::from_config(json!({"cniVersion": "1.0.0", "name": "net", "ipam": ipam})).unwrap()
}

/// Each range's first and last address, and how many it has.
fn ranges(config: &Config) -> String {
    let told = |Range { subnet, usable }: &Range| {
        let [first, last] = [0, usable.count() - 1]
            .map(|rank| address_in(*subnet, usable.nth(rank).unwrap()).unwrap());
        format!("{first}-{last}:{}", usable.count())
    };
    Vec::from_iter(config.ranges.iter().map(told)).join(" ")
}

#[test]
fn each_way_to_write_a_range_gives_its_addresses() {
    for (ipam, expected, warnings) in [
        (json!({"range": "10.0.0.77/24"}), "10.0.0.1-10.0.0.254:254", 0),
        (json!({"range": "010.000.0.08-10.0.0.011/24"}), "10.0.0.8-10.0.0.11:4", 0),
        (
            json!({"Range": " 10.0.0.0/24 ", "range_start": "10.0.0.0", "range_end": "10.0.0.9", "gateway": "10.0.0.1"}),
            "10.0.0.2-10.0.0.9:8",
            0,
        ),
        (
            json!({"range": "10.0.0.0/24", "range_start": "10.9.0.5", "rangeEnd": "10.0.0.9"}),
            "10.0.0.1-10.0.0.254:254",
            2,
        ),
        (
            json!({"range": "10.0.0.0/24", "exclude": ["10.0.0.0/25", "10.0.0.254", "::/0"]}),
            "10.0.0.128-10.0.0.253:126",
            0,
        ),
        (
            json!({"range": "10.0.0.0/29", "addresses": [{"address": "10.0.0.6/29"}]}),
            "10.0.0.1-10.0.0.5:5",
            0,
        ),
        (
            json!({"exclude": ["10.0.0.1/32"], "ipRanges": [{"range": "10.0.0.0/30"}]}),
            "10.0.0.2-10.0.0.2:1",
            0,
        ),
        (
            json!({"range": "10.0.0.0/30", "ipRanges": [{"range": "fd00::/48", "range_start": "fd00:0:0:ffff::"}], "leader_retry_period": 5, "datastore": "kubernetes"}),
            "10.0.0.1-10.0.0.2:2 fd00:0:0:ffff::-fd00::ffff:ffff:ffff:ffff:fffe:18446744073709551615",
            0,
        ),
    ] {
        let config = Config::without_node(&request(&ipam)).unwrap();
        assert_eq!(
            (&*ranges(&config), config.warnings.len()),
            (expected, warnings),
            "{:?}",
            config.warnings
        );
    }
}

#[test]
fn a_mistake_is_named() {
    for (ipam, expected) in [
        (json!({"range": "10.0.0.0"}), "range: \"10.0.0.0\" is no CIDR"),
        (json!({"range": "10.1.0.1-10.0.0.9/24"}), "10.1.0.1 is not in 10.0.0.0/24"),
        (json!({"range": "10.0.0.0/31"}), "no address to give out"),
        (json!({"range": "10.0.0.0/24", "exclude": ["10.0.0.1-10.0.0.9"]}), "exclude:"),
        (json!({"range": "10.0.0.0/24", "network_name": "../Red"}), "network_name"),
        (json!({"range": "10.0.0.0/24", "node_slice_size": "/20"}), "from /24 to /30"),
        (
            json!({"range": "10.0.0.0/24", "node_slice_size": 26, "sticky_addresses": true}),
            "remove sticky_addresses",
        ),
    ] {
        let error = validate_config(&request(&ipam)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_flat_file_fills_what_the_network_leaves_empty() {
    let dir = tempfile::tempdir().unwrap();
    let flat = json!({
        "kubernetes": {"kubeconfig": "/k"}, "range": "10.9.0.0/24", "gateway": "10.0.0.1", "enable_overlapping_ranges": false,
        "routes": [{"dst": "10.8.0.0/16"}], "dns": {"domain": "a"},
    });
    std::fs::write(dir.path().join("flat"), flat.to_string()).unwrap();
    std::fs::write(dir.path().join(NODE_NAME_FILE), "node7\n").unwrap();
    let mut request = request(&json!({
        "configuration_path": dir.path().join("flat"), "range": "10.0.0.0/24", "ipRanges": [{"range": "fd00::/64"}],
        "kubernetes": {}, "gateway": "", "dns": {"search": ["b"]},
    }));
    request.args = "IP=10.7.0.2/24;GATEWAY=10.7.0.1".parse().unwrap();
    let config = Config::read(&request).unwrap();
    assert_eq!((config.kubeconfig().unwrap(), config.is_shared), (Path::new("/k"), true));
    assert_eq!(config.node_name().as_deref(), Some("node7"));
    let result = config.result(["10.0.0.5", "fd00::5"].map(|it| it.parse().unwrap()).into());
    let ips = json!([
        {"address": "10.0.0.5/24", "gateway": "10.0.0.1"},
        {"address": "fd00::5/64"},
        {"address": "10.7.0.2/24", "gateway": "10.7.0.1"},
    ]);
    assert_eq!(
        json!(result),
        json!({"ips": ips, "routes": flat["routes"], "dns": {"domain": "a", "search": ["b"]}})
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_range_has_its_gateway_or_its_subnets_ends(
        range in r"((10\.0\.0\.0?[0-9]|::[0-9]|[0-9.]{0,9})-)?(10\.0\.0\.[0-9]|::[0-9]|ffff::|0\.0\.0\.0)/(0|2[89]|3[0-3]|12[5-9])",
        gateway in r"10\.0\.0\.[0-9]|::[0-9]",
    ) {
        if let Ok(config) = Config::without_node(&request(&json!({"range": range, "gateway": gateway}))) {
            let range = &config.ranges[0];
            let barred = [gateway.parse().unwrap(), range.subnet.network(), range.subnet.broadcast()];
            prop_assert!(!barred.into_iter().any(|address| range.has(address)) && !ranges(&config).is_empty());
        }
    }
}
