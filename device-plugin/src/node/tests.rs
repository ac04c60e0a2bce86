use std::time::Duration;

use ferrule_pci::fake::{self, Tree};
use tempfile::TempDir;

use super::history::History;
use super::scan::{Scan, scan};
use super::*;

/// One PF, `eth0` at 01:00.0, whose VFs are at 02:00.0, 02:00.1 and so on.
pub(crate) struct Card {
    dir: TempDir,
    pub tree: Tree,
    pub pf: fake::Device,
    pub vfs: Vec<fake::Device>,
}

impl Card {
    pub(crate) fn with_vfs(count: usize) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let pf = tree.function("01:00.0", 0x8086, 0x1592).driver("ice").netdev("eth0");
        let vf = |n| {
            tree.function(&format!("02:00.{n}"), 0x8086, 0x1889)
                .vf_of(&pf)
                .driver("iavf")
                .netdev(&format!("vf{n}"))
        };
        Self { vfs: (0..count).map(vf).collect(), dir, tree, pf }
    }

    /// The first of `routed` has the best default route.
    fn scan(&self, routed: &[&str]) -> Scan {
        let all: Vec<_> = routed.iter().map(ToString::to_string).collect();
        let routes = DefaultRoutes { best: all.iter().take(1).cloned().collect(), all };
        scan(&self.tree.sysfs(), &routes, true).unwrap()
    }

    pub(crate) fn devices(&self) -> Vec<Device> {
        self.scan(&[]).devices
    }
}

fn uplinks(scan: &Scan) -> Vec<&str> {
    scan.devices.iter().filter(|device| device.is_uplink).map(|device| &device.id[5..]).collect()
}

#[test]
fn the_default_route_is_traced_through_vlans_bridges_and_bonds() {
    let card = Card::with_vfs(2);
    card.tree.function("03:00.0", 0x8086, 0x1521).driver("igb").netdev("eno1");
    for (upper, lower) in [("bond0", "eno1"), ("bond0", "vf0"), ("br0", "bond0"), ("br0.7", "br0")]
    {
        card.tree.stack(upper, lower);
    }
    assert_eq!(uplinks(&card.scan(&["br0.7"])), ["02:00.0", "03:00.0"]);
    assert_eq!(uplinks(&card.scan(&["eth0"])), ["01:00.0"]);
    // A lesser default route protects a NIC, but not a VF.
    assert_eq!(uplinks(&card.scan(&["eth0", "eno1", "vf1"])), ["01:00.0", "03:00.0"]);
}

#[test]
fn an_uplink_is_remembered_until_another_has_long_had_the_route() {
    let card = Card::with_vfs(0);
    let start = Instant::now();
    let after = |history: &mut History, minutes: u64, routed: &[&str]| {
        let mut scan = card.scan(routed);
        history.apply(&mut scan, start + Duration::from_mins(minutes));
        uplinks(&scan).len()
    };
    let mut history = History::default();
    assert_eq!(after(&mut history, 0, &["eth0"]), 1);
    history.save(card.dir.path()).unwrap();
    assert_eq!(std::fs::read(card.dir.path().join(".sriovdp-uplinks")).unwrap(), b"0000:01:00.0\n");

    let mut restarted = History::load(card.dir.path());
    assert_eq!(after(&mut restarted, 60, &[]), 1);
    assert_eq!(after(&mut restarted, 65, &["wlan0"]), 1);
    assert_eq!(after(&mut restarted, 71, &["wlan0"]), 0);
}

#[test]
fn a_pf_is_not_taken_for_a_plain_nic_while_its_vfs_are_remade() {
    let card = Card::with_vfs(2);
    let (mut history, start) = (History::default(), Instant::now());
    let mut after = |seconds| {
        let mut scan = card.scan(&[]);
        history.apply(&mut scan, start + Duration::from_secs(seconds));
        scan.devices.iter().map(|device| device.has_vfs).collect::<Vec<_>>()
    };
    assert_eq!(after(0), [true, false, false]);
    // The kernel unlinks VF 0 first, and so all of them count as gone at once.
    card.pf.clone().without("virtfn0");
    assert_eq!(after(1), [true]);
    card.vfs.iter().cloned().for_each(fake::Device::unplug);
    assert_eq!([after(2), after(70), after(100)], [[true], [true], [false]]);
}

#[test]
fn one_unreadable_device_does_not_hide_the_others() {
    let card = Card::with_vfs(2);
    card.vfs[0].clone().attribute("vendor", "?");
    let scan = card.scan(&[]);
    assert_eq!(scan.devices.len(), 2);
    assert!(scan.failure.unwrap().to_string().contains("0000:02:00.0/vendor"));
}
