//! What version 0.1.0 promised: its public items and the records that it wrote.

use std::fmt::Debug;
use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;

use ferrule_cni::{Error, Mac, Plugin};
use ferrule_ipam::{Lease, Store};
use ferrule_pci::{PciAddress, Sysfs};
use ferrule_sriov::{Sriov, Summary, go_differences};
use serde_json::{Value, json};

use crate::host::Host;

/// A finished ADD of a VF with every option. Both of ours are from an earlier boot.
const OF_A_VF: &str = include_str!("../records/v1.json");
/// A killed ADD of a VLAN sub-interface.
const OF_A_VLAN: &str = include_str!("../records/v1-vlan.json");
const FROM_GO: &str = include_str!("../records/go.json");

fn host_with(record: &str) -> Host {
    let host = Host::new();
    fs::create_dir(host.path("state")).unwrap();
    fs::write(host.path("state/a-net1"), record).unwrap();
    host
}

/// The record after a DEL whose IPAM plugin is down.
fn saved_back(record: &str) -> String {
    let host = host_with(record);
    host.install("exit 1");
    let mut config = host.config("a");
    config["ipam"] = json!({"type": "script"});
    host.call("DEL", "a", &config).unwrap_err();
    fs::read_to_string(host.path("state/a-net1")).unwrap()
}

#[test]
fn the_public_items_keep_their_signatures() {
    fn is_plugin(_: &(impl Plugin + Debug + Clone + Default + Send + Sync)) {}
    fn is_data(_: &(impl serde::Serialize + Debug + Clone + Default + Eq + Send + Sync)) {}
    async fn _releases(sriov: &Sriov, one: &Summary, path: &[PathBuf]) -> Result<bool, Error> {
        let (): () = sriov.release(one, path).await?;
        sriov.release_if_dead(one, path).await
    }
    let _: fn(&Value) -> Vec<String> = go_differences;
    let _: fn(&Sriov) -> Result<Vec<Summary>, Error> = Sriov::attachments;
    let _: fn(&Sriov, &Summary) -> Result<bool, Error> = Sriov::is_dead;
    let _: fn(&Sriov) -> Result<Vec<Store>, Error> = Sriov::stores;
    let _: fn(&Sriov, &Store) -> Result<Vec<Lease>, Error> = Sriov::unrecorded_leases;
    is_plugin(&Sriov::default());
    is_data(&Summary::default());

    let Sriov { state_dir, sysfs, device_info_dir } = Sriov::default();
    let _: Sysfs = sysfs;
    let defaults = ["/var/lib/cni/sriov", "/var/run/k8s.cni.cncf.io/devinfo/dp"];
    assert_eq!([state_dir, device_info_dir], defaults.map(PathBuf::from));
}

#[test]
fn a_version_1_record_gives_every_field_of_its_summary() {
    let expected = Summary {
        file: String::from("a-net1"),
        container_id: String::from("a"),
        ifname: String::from("net1"),
        network: String::from("net"),
        pod: Some(String::from("ns/a")),
        netns: Some(PathBuf::from("/run/netns/a")),
        device: "0000:01:10.2".parse::<PciAddress>().ok(),
        host_ifname: String::from("pf0v1"),
        pf: Some(String::from("pf0")),
        vf: Some(1_u32),
        vlan: Some(15_u32),
        mac: Some(Mac([2, 0, 0, 0, 1, 0x0f])),
        addresses: vec![IpAddr::from([203, 0, 113, 9])],
        holds_device: false,
        written_by_go: false,
    };
    let as_json = json!({
        "file": "a-net1", "containerID": "a", "ifname": "net1", "network": "net", "pod": "ns/a",
        "netns": "/run/netns/a", "device": "0000:01:10.2", "hostIfname": "pf0v1", "pf": "pf0", "vf": 1, "vlan": 15,
        "mac": "02:00:00:00:01:0f", "addresses": ["203.0.113.9"], "holdsDevice": false, "writtenByGo": false,
    });
    assert_eq!(json!(expected), as_json);
    assert_eq!(host_with(OF_A_VF).sriov.attachments().unwrap(), [expected]);
}

#[test]
fn a_version_1_record_is_saved_back_byte_for_byte() {
    for record in [OF_A_VF, OF_A_VLAN] {
        let returned = record.trim().replace(r#""returned":false"#, r#""returned":true"#);
        assert_eq!(saved_back(record), returned);
    }
}

#[test]
fn a_go_record_is_saved_back_as_one() {
    let from_go = FROM_GO.replace("host-local", "script");
    let [mut ours, mut gos]: [Value; 2] =
        [saved_back(&from_go), from_go].map(|text| serde_json::from_str(&text).unwrap());
    gos["ferruleReturned"] = true.into();
    // Go's DEL reads neither of its two keys, and takes our nulls as absent.
    let is_read = |key: &str| !["type", "runtimeConfig"].contains(&key);
    for record in [&mut ours, &mut gos] {
        record.as_object_mut().unwrap().retain(|key, value| is_read(key) && !value.is_null());
    }
    assert_eq!(ours, gos);
}
