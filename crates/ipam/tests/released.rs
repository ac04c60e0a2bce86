//! Every public item of release 0.1.0, and the store that it writes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use ferrule_cni::{AddResult, Error, NetworkName, Request};
use ferrule_ipam::{Lease, LeaseError, Lock, Owner, Pool, Store};
use ferrule_json::UnknownKey;
use serde_json::json;

type Outcome<T> = Result<T, Error>;
type Leased<T> = Result<T, LeaseError>;
type Reclaimable = fn(IpAddr) -> bool;

const _: () = {
    let _: fn(&str) -> bool = ferrule_ipam::serves;
    let _: fn(&Path, u32, u32) -> Outcome<Lock> = Lock::take;
    let _: fn(&Path, u32, u32) -> Outcome<Option<Lock>> = Lock::if_free;

    let _: fn(&Request, &Path) -> Outcome<Pool> = Pool::new;
    let _: fn(&Pool) -> &Store = Pool::store;
    let _: fn(&Pool) -> &[UnknownKey] = Pool::near_misses;
    let _: fn(&Pool, &Owner) -> Leased<AddResult> = Pool::lease;
    let _: fn(&Pool, Reclaimable) -> Leased<()> = Pool::check_room;
    let _: fn(Error) -> LeaseError = LeaseError::from;
    let _: fn(LeaseError) -> Error = Error::from;
    let _: fn(LeaseError) -> Outcome<String> = |error| match error {
        LeaseError::Taken(message) => Ok(message),
        LeaseError::Store(error) => Err(error),
    };

    let _: fn(PathBuf) -> Store = Store::new;
    let _: fn(Option<&Path>, Option<&NetworkName>) -> Store = Store::of_network;
    let _: fn(&Request) -> Store = Store::of_request;
    let _: fn(&Store) -> &Path = Store::dir;
    let _: fn(&Store) -> Outcome<Vec<Lease>> = Store::leases;
    let _: fn(&Store, IpAddr) -> Outcome<Option<Owner>> = Store::holder;
    let _: fn(&Store, &Owner, &[IpAddr]) -> Outcome<()> = Store::release;
    let _: fn(&Store, &Owner) -> Outcome<()> = Store::release_all;
    let _: fn(String, String) -> Owner = |container_id, ifname| Owner { container_id, ifname };
    let _: fn(IpAddr, Owner) -> Lease = |address, owner| Lease { address, owner };
};

/// Version 1 of the store, after `one` and then `two` took their addresses.
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v1/net");

fn owner(container_id: &str, ifname: &str) -> Owner {
    Owner { container_id: container_id.into(), ifname: ifname.into() }
}

fn pool(data_dir: &Path) -> Pool {
    let ranges = json!([[{"subnet": "10.1.0.0/24"}], [{"subnet": "fd00::/64"}]]);
    let ipam = json!({"type": "host-local", "ranges": ranges, "dataDir": data_dir});
    let config = json!({"cniVersion": "1.0.0", "name": "net", "ipam": ipam});
    Pool::new(&Request::from_config(config).unwrap(), &data_dir.join("node-name")).unwrap()
}

fn files(dir: impl AsRef<Path>) -> BTreeMap<OsString, String> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read_to_string(entry.path()).unwrap())).collect()
}

#[test]
fn the_constants_keep_their_values() {
    assert_eq!(ferrule_ipam::HOST_LOCAL, "host-local");
    assert_eq!(ferrule_ipam::NODE_RANGES, "node-ranges");
    assert_eq!(ferrule_ipam::NODE_NAME_FILE, "/var/lib/cni/sriov/node-name");
    assert_eq!(ferrule_ipam::DEFAULT_DATA_DIR, "/var/lib/cni/networks");
}

#[test]
fn a_store_is_still_written_as_version_1() {
    let dir = tempfile::tempdir().unwrap();
    let pool = pool(dir.path());
    pool.lease(&owner("one", "net1")).unwrap();
    pool.lease(&owner("two", "net2")).unwrap();
    assert_eq!(files(pool.store().dir()), files(SAMPLE));
}

#[test]
fn a_store_of_version_1_is_read_released_and_continued() {
    let dir = tempfile::tempdir().unwrap();
    let pool = pool(dir.path());
    fs::create_dir(pool.store().dir()).unwrap();
    for (name, text) in files(SAMPLE) {
        fs::write(pool.store().dir().join(name), text).unwrap();
    }

    pool.store().release_all(&owner("one", "net1")).unwrap();
    pool.lease(&owner("three", "net1")).unwrap();

    let expected = [
        ("10.1.0.3", owner("two", "net2")),
        ("10.1.0.4", owner("three", "net1")),
        ("fd00::3", owner("two", "net2")),
        ("fd00::4", owner("three", "net1")),
    ];
    let expected = expected.map(|(ip, owner)| Lease { address: ip.parse().unwrap(), owner });
    assert_eq!(pool.store().leases().unwrap(), expected);
}
