//! Configs in; results and the store's bytes out.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;

use ferrule_cni::{Code, Error, Request};
use ferrule_ipam::{LeaseError, Owner, Pool, Store};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Node(TempDir);

impl Node {
    fn named(name: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("node-name"), name).unwrap();
        Self(dir)
    }

    fn pool_with(&self, mut config: Value, args: &str) -> Result<Pool, Error> {
        config["name"] = "net".into();
        config["ipam"]["dataDir"] = json!(self.0.path());
        config.as_object_mut().unwrap().entry("cniVersion").or_insert("1.0.0".into());
        let request = Request { args: args.parse().unwrap(), ..Request::from_config(config)? };
        let pool = Pool::new(&request, &self.0.path().join("node-name"))?;
        assert_eq!(*pool.store(), Store::of_request(&request));
        Ok(pool)
    }

    fn pool(&self, ipam: Value) -> Result<Pool, Error> {
        self.pool_with(json!({"ipam": ipam}), "")
    }

    fn files(&self) -> BTreeMap<String, String> {
        let entries = fs::read_dir(self.0.path().join("net")).unwrap().map(Result::unwrap);
        entries
            .map(|entry| {
                (
                    entry.file_name().into_string().unwrap(),
                    fs::read_to_string(entry.path()).unwrap(),
                )
            })
            .collect()
    }
}

fn owner(container_id: &str) -> Owner {
    Owner { container_id: container_id.into(), ifname: "net1".into() }
}

fn lease(pool: &Pool, container_id: &str) -> Vec<String> {
    pool.lease(&owner(container_id)).unwrap().ips.iter().map(|ip| ip.address.to_string()).collect()
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn the_store_has_host_locals_bytes_and_set_numbers() {
    let node = Node::named("");
    let config = json!({
        "ipam": {"subnet": "10.1.0.0/24", "ranges": [[{"subnet": "FD00:0::/64", "rangeStart": "fd00::ff"}]]},
        "runtimeConfig": {"ipRanges": [[{"subnet": "10.2.0.0/30", "gateway": "10.9.9.9"}]]},
    });
    let pool = node.pool_with(config, "").unwrap();
    assert_eq!(lease(&pool, "abc"), ["10.2.0.1/30", "10.1.0.2/24", "fd00::ff/64"]);
    let expected = [
        ("10.1.0.2", "abc\r\nnet1"),
        ("10.2.0.1", "abc\r\nnet1"),
        ("fd00::ff", "abc\r\nnet1"),
        ("last_reserved_ip.0", "10.2.0.1"),
        ("last_reserved_ip.1", "10.1.0.2"),
        ("last_reserved_ip.2", "fd00::ff"),
        ("lock", ""),
    ];
    assert_eq!(node.files(), expected.map(|(name, text)| (name.into(), text.into())).into());
    assert_eq!(
        pool.store().dir().join("10.1.0.2").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn a_full_later_set_gives_back_the_earlier_address() {
    let node = Node::named("");
    let pool = node
        .pool(json!({"ranges": [[{"subnet": "10.1.0.0/24"}], [{"subnet": "10.2.0.0/30"}]]}))
        .unwrap();
    lease(&pool, "a");
    assert!(matches!(pool.lease(&owner("b")), Err(LeaseError::Taken(_))));
    assert!(node.files().values().all(|text| !text.starts_with('b')));
    assert!(matches!(pool.check_room(|_| false), Err(LeaseError::Taken(_))));
    pool.check_room(|address| address == ip("10.2.0.2")).unwrap();
}

#[test]
fn requested_addresses_add_up_from_all_three_places() {
    let node = Node::named("");
    let ranges = ["10.1.0.0/24", "10.2.0.0/24", "10.3.0.0/24", "fd00::/64"]
        .map(|subnet| json!([{"subnet": subnet}]));
    let config = json!({
        "ipam": {"ranges": ranges},
        "args": {"cni": {"ips": ["10.2.0.7", "::ffff:10.1.0.9"]}},
        "runtimeConfig": {"ips": ["fd00::5/80"]},
    });
    let pool = node.pool_with(config, "IP=10.1.0.9/8,10.3.0.4").unwrap();
    assert_eq!(lease(&pool, "a"), ["10.1.0.9/24", "10.2.0.7/24", "10.3.0.4/24", "fd00::5/64"]);
    let taken = Error::from(pool.lease(&owner("b")).unwrap_err());
    assert_eq!(
        taken.to_string(),
        "requested IP address 10.1.0.9 is not available in range set 10.1.0.1-10.1.0.254"
    );
}

#[test]
fn routes_and_resolv_conf_reach_the_result() {
    let node = Node::named("");
    let path = node.0.path().join("resolv.conf");
    fs::write(&path, "\u{feff}nameserver 10.0.0.53 # y\r\n# x\r\n domain a\nsearch b c\nsearch d\noptions ndots:2\ndomain\n").unwrap();
    let routes = json!([{"dst": "0.0.0.0/0", "priority": 5}]);
    let pool =
        node.pool(json!({"subnet": "10.1.0.0/24", "routes": routes, "resolvConf": path})).unwrap();
    let result = json!(pool.lease(&owner("a")).unwrap());
    assert_eq!(result["routes"], routes);
    assert_eq!(
        result["dns"],
        json!({"nameservers": ["10.0.0.53"], "domain": "a", "search": ["b", "c", "d"], "options": ["ndots:2"]})
    );
}

#[test]
fn a_bad_config_says_what_is_wrong_and_makes_no_store() {
    let net = "10.1.0.0/24";
    let range = |start: &str, end: &str| json!({"rangeStart": start, "rangeEnd": end});
    let by_node = |nodes| json!({"type": "node-ranges", "subnet": net, "nodes": nodes});
    let cases = [
        (json!({}), "", "no IP ranges specified"),
        (json!({"subnets": net}), "", "did you mean \"subnet\""),
        (json!({"subnet": "10.1.0.0"}), "", "ipam.subnet: invalid IP address"),
        (json!({"subnet": "10.1.0.0/31"}), "", "too small"),
        (json!({"subnet": "10.1.0.5/24"}), "", "host bits set; write 10.1.0.0/24"),
        (json!({"subnet": net, "rangeEnd": "10.2.0.1"}), "", "rangeEnd 10.2.0.1 is not in subnet"),
        (
            json!({"subnet": net, "rangeStart": "10.1.0.9", "rangeEnd": "10.1.0.8"}),
            "",
            "is after rangeEnd",
        ),
        (json!({"ranges": [[]]}), "", "ranges[0]: empty range set"),
        (
            json!({"ranges": [[{"subnet": net}, {"subnet": "fd00::/64"}]]}),
            "",
            "mixed address families",
        ),
        (json!({"subnet": net, "ranges": [[{"subnet": "10.0.0.0/8"}]]}), "", "overlap"),
        (json!({"subnet": net, "resolvConf": "/no/such"}), "", "/no/such does not exist"),
        (json!({"subnet": net}), "IP=10.1.0.1", "is the subnet's gateway"),
        (json!({"subnet": net}), "IP=10.9.0.1", "outside this node's ranges: 10.1.0.1-10.1.0.254"),
        (json!({"subnet": net}), "IP=10.1.0.2,10.1.0.3", "gives one address"),
        (json!({"subnet": net}), "IP=../x", "is no address"),
        (
            json!({"type": "host-local", "subnet": net, "nodes": ["a"]}),
            "",
            "needs the type \"node-ranges\"",
        ),
        (by_node(json!(null)), "", "\"nodes\" is required"),
        (by_node(json!([])), "", "this node, \"a\", is not in"),
        (by_node(json!({"b": range("10.1.0.2", "10.1.0.9")})), "", "this node, \"a\", is not in"),
        (by_node(json!(["a", "b", "B"])), "", "\"B\" is listed twice"),
        (
            by_node(json!({"a": {"rangeStart": "10.1.0.9", "rangeEnds": "10.1.0.20"}})),
            "",
            "did you mean \"rangeEnd\"",
        ),
        (
            by_node(
                json!({"a": range("10.1.0.2", "10.1.0.9"), "b": range("10.1.0.10", "10.1.0.20"), "c": range("10.1.0.20", "10.1.0.30")}),
            ),
            "",
            "of node \"b\" overlaps range 10.1.0.20-10.1.0.30 of node \"c\"",
        ),
        (
            json!({"type": "node-ranges", "subnet": net, "nodes": ["a", "b"], "slices": 1}),
            "",
            "\"slices\" is 1",
        ),
        (
            json!({"type": "node-ranges", "subnet": net, "nodes": ["a"], "slices": 255}),
            "",
            "too small for 255 slices",
        ),
    ];
    let node = Node::named("a");
    for (ipam, args, words) in cases {
        let error = node.pool_with(json!({"ipam": ipam}), args).unwrap_err();
        assert!(
            error.code() == Code::INVALID_CONFIG && error.to_string().contains(words),
            "{ipam}: {error}"
        );
    }
    let two = json!({"cniVersion": "0.2.0", "ipam": {"subnet": net, "ranges": [[{"subnet": "10.2.0.0/24"}]]}});
    assert!(
        node.pool_with(two, "").unwrap_err().to_string().contains("one address of each family")
    );
    assert!(!node.0.path().join("net").exists());
}

#[test]
fn each_node_gets_its_own_share() {
    let ranges = json!([[{"subnet": "10.1.0.0/24"}], [{"subnet": "fd00::/112"}]]);
    let sliced =
        json!({"type": "node-ranges", "ranges": ranges, "nodes": ["a", "B", "c"], "slices": 4});
    let mapped = json!({"type": "node-ranges", "subnet": "10.1.0.0/24", "gateway": "10.1.0.50", "nodes": {
        "a": {"rangeStart": "10.1.0.50", "rangeEnd": "10.1.0.59"},
        "b": {"subnet": "10.2.0.0/24", "ranges": [[{"subnet": "fd00::/64"}]]},
    }});
    let cases: [(_, _, &[&str]); 5] = [
        (&sliced, "a", &["10.1.0.2/24", "fd00::2/112"]),
        (&sliced, "b\r\n", &["10.1.0.64/24", "fd00::4000/112"]),
        (&sliced, "\u{feff}C", &["10.1.0.127/24", "fd00::7fff/112"]),
        (&mapped, "a", &["10.1.0.51/24"]),
        (&mapped, "b", &["10.2.0.2/24", "fd00::2/64"]),
    ];
    for (ipam, name, expected) in cases {
        let node = Node::named(name);
        assert_eq!(lease(&node.pool(ipam.clone()).unwrap(), "pod"), expected);
    }
    let (node, host_name) =
        (Node::named(""), fs::read_to_string("/proc/sys/kernel/hostname").unwrap());
    let by_host_name =
        json!({"type": "node-ranges", "subnet": "10.1.0.0/24", "nodes": ["-", host_name.trim()]});
    assert_eq!(lease(&node.pool(by_host_name).unwrap(), "pod"), ["10.1.0.128/24"]);
}

#[test]
fn release_frees_a_torn_lease_but_never_anothers() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::new(dir.path());
    let texts = [
        "",
        "\0\0\0",
        "ab",
        "abc",
        "abc\r\nnet10\n",
        "abc\r\nnet1",
        "abcd\r\nnet10",
        "abc\r\nnet2",
    ];
    let addresses: Vec<_> = (0..texts.len()).map(|n| ip(&format!("10.0.0.{n}"))).collect();
    let write = || {
        addresses
            .iter()
            .zip(texts)
            .for_each(|(ip, text)| fs::write(dir.path().join(ip.to_string()), text).unwrap())
    };
    let left = || store.leases().unwrap().iter().map(|lease| lease.address).collect::<Vec<_>>();
    let owner = Owner { container_id: "abc".into(), ifname: "net10".into() };

    write();
    store.release(&owner, &addresses).unwrap();
    assert_eq!(left(), addresses[5..]);

    write();
    for gone in [vec![0, 1, 4], vec![0, 1, 3, 4]] {
        store.release_all(&owner).unwrap();
        assert!(
            left().iter().eq(addresses
                .iter()
                .enumerate()
                .filter(|(n, _)| !gone.contains(n))
                .map(|(_, ip)| ip))
        );
    }
}

/// Takes an address at each turn and gives back those that the turn picks, and at the end all.
fn churn(pool: &Pool, thread: usize, turns: &[Vec<Index>]) {
    let release = |(owner, address): (Owner, IpAddr)| {
        assert_eq!(pool.store().holder(address).unwrap().as_ref(), Some(&owner));
        pool.store().release(&owner, &[address]).unwrap();
    };
    let mut held = Vec::new();
    for (turn, picks) in turns.iter().enumerate() {
        let owner = owner(&format!("{thread}x{turn}"));
        match pool.lease(&owner) {
            Ok(result) => held.push((owner, result.ips[0].address.addr())),
            Err(error) => assert!(matches!(error, LeaseError::Taken(_)), "{error}"),
        }
        for pick in picks.iter().take(held.len()) {
            release(held.swap_remove(pick.index(held.len())));
        }
    }
    held.into_iter().for_each(release);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn concurrent_churn_never_gives_one_address_twice(
        threads in vec(vec(vec(any::<Index>(), 0..3), 100), 4),
    ) {
        let node = Node::named("");
        let ranges = json!([[{"subnet": "10.1.0.0/29"}, {"subnet": "10.2.0.0/29"}]]);
        let pool = &node.pool(json!({"ranges": ranges})).unwrap();
        std::thread::scope(|scope| {
            for (thread, turns) in threads.iter().enumerate() {
                scope.spawn(move || churn(pool, thread, turns));
            }
        });
        prop_assert!(node.files().keys().eq(["last_reserved_ip.0", "lock"]));
    }
}

#[test]
fn a_lease_that_a_power_cut_left_blank_comes_back_at_del_or_when_it_is_needed() {
    let node = Node::named("n");
    let pool = node.pool(json!({"subnet": "192.0.2.0/30"})).unwrap();
    let cut = || fs::write(node.0.path().join("net/192.0.2.2"), "").unwrap();
    lease(&pool, "first");
    cut();
    pool.check_room(|_| false).unwrap();
    assert_eq!(lease(&pool, "second"), ["192.0.2.2/30"]);
    cut();
    pool.store().release_all(&owner("second")).unwrap();
    assert!(!node.files().contains_key("192.0.2.2"));
}

#[test]
fn a_list_of_nodes_without_slices_is_served_with_a_warning() {
    let mut ipam = json!({"type": "node-ranges", "subnet": "192.0.2.0/24", "nodes": ["m", "n"]});
    let warnings = |ipam: &Value| Node::named("n").pool(ipam.clone()).unwrap().warnings().join("");
    assert!(warnings(&ipam).contains(r#"set "slices": 2"#));
    ipam["slices"] = 2.into();
    assert_eq!(warnings(&ipam), "");
}
