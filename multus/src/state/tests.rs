use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ferrule_cni::{AddResult, Network};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::disk::file_names;
use super::record::{Record, Sandbox};
use super::store::Store;
use crate::delegate::{Delegate, Device};

const SINGLE: &str = r#"{"type":"primary","cniVersion":"1.0.0","name":"one"}"#;
const LIST: &str =
    r#"{"cniVersion":"0.4.0","name":"two","plugins":[{"type":"secondary","own":1}]}"#;

fn sample(plugins: &Path) -> Record {
    let delegate = |name: &str, ifname: &str, config: &str| Delegate {
        name: name.to_owned(),
        ifname: ifname.parse().unwrap(),
        device: None,
        network: Network::from_json(&config.parse().unwrap()).unwrap(),
        capabilities: Some(Default::default()),
        failed_undos: None,
        add_failed: false,
        marks: Default::default(),
    };
    let second = Delegate {
        device: Some(Device { id: "0000:03:02.0".into(), resource: "a/b".into() }),
        capabilities: json!({"mac": "02:00:00:00:00:01"}).as_object().cloned(),
        ..delegate("ns/nad", "net1", LIST)
    };
    let sandbox = Sandbox {
        owner: "multus".parse().ok(),
        netns: Some("/run/netns/x".into()),
        netns_inode: Some(7),
        boot_id: Some("boot".into()),
        args: "K8S_POD_NAMESPACE=ns;K8S_POD_NAME=web".parse().unwrap(),
        path: vec![plugins.into()],
    };
    Record::new(&"c1".parse().unwrap(), sandbox, vec![delegate("one", "eth0", SINGLE), second])
}

fn stored(record: &Record) -> (tempfile::TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::new(dir.path());
    store.lock_for_gc().unwrap();
    store.save(record).unwrap();
    for delegate in &record.delegates {
        store.results.save(record, delegate, &AddResult::default()).unwrap();
    }
    (dir, store)
}

#[test]
fn the_files_have_upstreams_names_keys_and_mode() {
    let record = sample(Path::new("/bin"));
    let (dir, store) = stored(&record);
    let read = |name: &str| {
        let path = dir.path().join(name);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::read_to_string(path).unwrap().parse::<Value>().unwrap()
    };
    let args = json!([["K8S_POD_NAMESPACE", "ns"], ["K8S_POD_NAME", "web"]]);
    let mac = json!({"mac": "02:00:00:00:00:01"});
    let expected = json!([{
        "Conf": {"cniVersion": "1.0.0", "name": "one", "type": "primary"}, "ConfList": {},
        "Name": "one", "ifnameRequest": "eth0", "Bytes": BASE64_STANDARD.encode(SINGLE),
        "ferrule": {"capabilities": {}, "sandbox":
            {"owner": "multus", "netns": "/run/netns/x", "netnsInode": 7, "bootId": "boot", "args": args, "path": ["/bin"]}},
    }, {
        "Conf": {}, "ConfList": {"cniVersion": "0.4.0", "name": "two", "plugins": [{"type": "secondary"}]},
        "Name": "ns/nad", "ifnameRequest": "net1", "macRequest": "02:00:00:00:00:01", "deviceID": "0000:03:02.0",
        "resourceName": "a/b", "Bytes": BASE64_STANDARD.encode(LIST), "ferrule": {"capabilities": mac},
    }]);
    assert_eq!(read("c1"), expected);
    let expected = json!({
        "kind": "cniCacheV1", "containerId": "c1", "config": BASE64_STANDARD.encode(LIST), "ifName": "net1",
        "networkName": "two", "netns": "/run/netns/x", "cniArgs": args, "capabilityArgs": mac,
        "result": {"cniVersion": "0.4.0", "dns": {}},
    });
    assert_eq!(read("results/two-c1-net1"), expected);
    assert!(record.is_from_earlier_boot());
    fs::write(dir.path().join("multus.log"), "2020-01-01 not a record").unwrap();
    assert_eq!(store.records().unwrap(), [record]);
}

#[test]
fn upstreams_record_gets_its_interfaces_by_position_and_its_pod_from_the_cache() {
    let (dir, store) = stored(&sample(Path::new("/bin")));
    let element = |name, config| json!({"Name": name, "Bytes": BASE64_STANDARD.encode(config), "IsFilterV4Gateway": false});
    fs::write(
        dir.path().join("c1"),
        json!([element("one", SINGLE), element("ns/nad", LIST)]).to_string(),
    )
    .unwrap();
    let [record] = &store.records().unwrap()[..] else { panic!() };
    assert_eq!(
        record.delegates.iter().map(|delegate| delegate.ifname.as_str()).collect::<Vec<_>>(),
        ["eth0", "net1"]
    );
    assert_eq!(
        (record.pod(), record.netns()),
        (Some(("ns", "web")), Some(Path::new("/run/netns/x")))
    );
    assert_eq!(record.delegates[1].capabilities.as_ref().unwrap()["mac"], "02:00:00:00:00:01");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_torn_or_garbled_record_never_hides_an_attachment(at: Index, is_torn: bool) {
        let record = sample(Path::new("/bin"));
        let (dir, store) = stored(&record);
        let mut text = record.encode().into_bytes();
        let at = at.index(text.len());
        if is_torn { text.truncate(at) } else { text[at] = 0 }
        fs::write(dir.path().join("c1"), text).unwrap();
        let [found] = &store.records().unwrap()[..] else { panic!("not one record") };
        prop_assert!(found.damaged);
        for wanted in &record.delegates {
            prop_assert!(found.delegates.iter().any(|delegate| delegate.network == wanted.network));
        }
    }
}

#[tokio::test]
async fn handing_a_pod_back_spares_its_primary_and_forgets_it_only_on_success() {
    let plugins = tempfile::tempdir().unwrap();
    let record = sample(plugins.path());
    let (dir, store) = stored(&record);
    // Neither plugin exists yet, and the primary's never does.
    store.release_except(record.clone(), "eth0", &[]).await.unwrap_err();
    assert_eq!(store.records().unwrap(), std::slice::from_ref(&record));

    std::os::unix::fs::symlink("/bin/true", plugins.path().join("secondary")).unwrap();
    store.release_except(record, "eth0", &[]).await.unwrap();
    assert_eq!(
        file_names(dir.path()).unwrap().chain(file_names(&store.results.dir).unwrap()).count(),
        0
    );
}

#[test]
fn what_gos_daemon_has_plugged_joins_its_record() {
    let mut record = sample(Path::new("/bin"));
    record.sandbox.boot_id = None;
    let (_dir, store) = stored(&record);
    let plugged = |name: &str, ifname: &str| {
        let network = Network::from_json(&json!({"name": name, "type": "t"})).unwrap();
        let delegate =
            Delegate { network, ifname: ifname.parse().unwrap(), ..record.delegates[0].clone() };
        store.results.save(&record, &delegate, &AddResult::default()).unwrap();
    };
    plugged("three", "net2");
    fs::remove_file(store.results.path(&record.container_id, &record.delegates[1])).unwrap();
    plugged("four", "net1");
    let loaded = store.reload(&record.container_id).unwrap().unwrap();
    let names: Vec<_> =
        loaded.delegates.iter().map(|it| format!("{}@{}", it.name, it.ifname)).collect();
    assert_eq!(names, ["one@eth0", "four@net1", "three@net2"]);
}
