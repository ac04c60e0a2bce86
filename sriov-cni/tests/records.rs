//! The Go plugin's records, as an operator's tool reads them.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use ferrule_sriov::{Sriov, Summary};

/// As sriov-cni v2.10.0 wrote it in the lab.
const FROM_GO: &str = include_str!("records/go.json");

#[test]
fn of_gos_records_for_one_vf_the_newest_holds_it_and_torn_ones_are_passed_over() {
    let dir = tempfile::tempdir().unwrap();
    let sriov = Sriov { state_dir: dir.path().into(), ..Sriov::default() };
    let id = "5f".repeat(32);
    let record = FROM_GO.replace("host-local", "dhcp");
    fs::write(dir.path().join(format!("{id}-sriov-a")), &record).unwrap();
    fs::write(dir.path().join("cnitool-9a-net1"), &record).unwrap();
    let older = File::open(dir.path().join("cnitool-9a-net1")).unwrap();
    older.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    for length in 0..record.trim().len() {
        fs::write(dir.path().join(format!("torn{length}-net1")), &record[..length]).unwrap();
    }
    fs::create_dir(dir.path().join("pci")).unwrap();
    fs::write(dir.path().join("pci/0000:01:10.0"), "/run/netns/a").unwrap();

    let holder = Summary {
        file: format!("{id}-sriov-a"),
        container_id: id,
        ifname: "sriov-a".into(),
        network: "net".into(),
        netns: Some("/run/netns/a".into()),
        device: "0000:01:10.0".parse().ok(),
        host_ifname: "pf0v0".into(),
        pf: Some("pf0".into()),
        vf: Some(0),
        vlan: Some(15),
        mac: "02:00:00:00:01:0f".parse().ok(),
        holds_device: true,
        written_by_go: true,
        ..Summary::default()
    };
    let former = Summary {
        file: "cnitool-9a-net1".into(),
        container_id: "cnitool-9a".into(),
        ifname: "net1".into(),
        netns: None,
        holds_device: false,
        ..holder.clone()
    };
    assert_eq!(sriov.attachments().unwrap(), [holder, former.clone()]);
    assert!(sriov.is_dead(&former).unwrap());
}
