//! One story for each way in which a driver differs from igb.

use std::cell::Cell;
use std::fs;

use ferrule_cni::{Code, Error};
use ferrule_link::{VfSetting, VfVlan, VlanProtocol};
use serde_json::{Value, json};

use crate::card::{Card, Mac, NONE, OWN, ms};
use crate::drivers::{Bnxt, Driver, Iavf, Igb, Ixgbe, Mlx4, Mlx5};
use crate::kernel::VF_ADDRESS;
use crate::node::{Lasting, Node, on_node};

const PODS_MAC: Mac = [2, 0, 0, 0, 0, 1];
const MAC: &str = "02:00:00:00:00:01";
const BONDS_MAC: Mac = [2, 0, 0, 0, 0, 0xb];

/// One pod at a time, from a state that it must return to.
struct Story<'a> {
    node: &'a Node,
    before: Lasting,
    keys: Cell<Value>,
}

fn story(driver: &'static dyn Driver, prepare: fn(&Node), tell: impl FnOnce(&Story) + Send) {
    on_node(driver, |node| {
        prepare(node);
        node.create(0);
        tell(&Story { before: node.lasting(), node, keys: Cell::default() });
    });
}

fn as_new(_: &Node) {}

fn on_vfio(node: &Node) {
    node.rebind(false);
}

impl Story<'_> {
    fn add(&self, keys: Value) -> Result<(), Error> {
        self.node.model.card().log.clear();
        self.keys.set(keys);
        self.call("ADD")
    }

    fn call(&self, verb: &str) -> Result<(), Error> {
        let keys = self.keys.take();
        let outcome = self.node.try_call(verb, 0, &keys).unwrap();
        self.keys.set(keys);
        outcome
    }

    fn card(&self) -> Card {
        self.node.model.card().clone()
    }

    fn change<T>(&self, change: impl FnOnce(&dyn Driver, &mut Card) -> T) -> T {
        self.node.model.change(|card| change(self.node.model.driver, card))
    }

    fn reset_for(&self, millis: u64) {
        self.change(|driver, card| driver.reset_function(card, ms(millis)));
    }

    fn has_logged(&self, write: &str) -> bool {
        self.card().log.iter().any(|it| it == write)
    }

    /// How many milliseconds of the model's time `work` takes.
    fn time(&self, work: impl FnOnce()) -> u128 {
        let start = self.card().now;
        work();
        (self.card().now - start).as_millis()
    }

    #[track_caller]
    fn assert_clean(&self) {
        assert_eq!(self.node.lasting(), self.before, "after {:?}", self.card().log);
        assert_eq!(self.node.files(), [""; 0].map(std::path::PathBuf::from));
    }

    #[track_caller]
    fn del_leaves_it_clean(&self) {
        self.call("DEL").unwrap();
        self.assert_clean();
    }
}

#[track_caller]
fn assert_fails(outcome: Result<(), Error>, code: Code, words: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.code() == code && error.to_string().contains(words),
        "{:?}: {error}",
        error.code()
    );
}

#[test]
fn del_waits_for_a_vf_that_is_not_listed_and_keeps_the_record_if_that_lasts() {
    for driver in [&Iavf::Ice as &dyn Driver, &Iavf::I40e, &Mlx5::Legacy] {
        story(driver, as_new, |it| {
            let keys = json!({"vlan": 100, "trust": "on"});
            it.add(keys.clone()).unwrap();
            it.reset_for(1000);
            it.call("CHECK").unwrap();
            it.reset_for(1000);
            it.del_leaves_it_clean();

            it.add(keys).unwrap();
            it.reset_for(60_000);
            assert_fails(it.call("DEL"), Code::TRY_AGAIN, "does not list VF 0 of pf0");
            assert!(!it.node.has_netdev(0) && it.node.path("state/pod0-net1").exists());
            it.node.wait(60_000);
            it.del_leaves_it_clean();

            it.reset_for(60_000);
            assert_fails(it.add(json!({"vlan": 0})), Code::TRY_AGAIN, "does not list");
        });
    }
}

#[test]
fn ixgbe_clears_the_mac_of_a_vfio_vf_whose_filter_a_reset_has_dropped() {
    story(&Ixgbe, on_vfio, |it| {
        it.add(json!({"mac": MAC})).unwrap();
        it.reset_for(0);
        it.del_leaves_it_clean();
        assert_eq!((it.card().vf.mac, it.card().pinned), (NONE, false));
        it.add(json!({"mac": MAC})).unwrap();
    });
}

#[test]
fn ixgbe_hears_its_vf_again_after_a_change_of_trust() {
    story(&Ixgbe, as_new, |it| {
        it.add(json!({"trust": "on", "mtu": 9000, "ipam": true})).unwrap();
        assert!(it.card().dev.mtu == 9000 && it.has_logged("announced"));
        it.del_leaves_it_clean();
    });
}

#[test]
fn ixgbe_keeps_the_record_while_its_pf_is_down_and_its_vf_has_the_pods_address() {
    story(&Ixgbe, as_new, |it| {
        it.add(json!({"mac": MAC, "mtu": 9000})).unwrap();
        it.change(|_, card| card.is_pf_down = true);
        assert_fails(it.call("DEL"), Code::TRY_AGAIN, "pf0 is down");
        it.change(|_, card| card.is_pf_down = false);
        it.del_leaves_it_clean();
    });
}

#[test]
fn the_address_that_a_virtual_machine_left_in_bnxts_table_is_not_taken_for_pinned() {
    story(&Bnxt::Current, on_vfio, |it| {
        for mac in [MAC, MAC, "02:00:00:00:00:02"] {
            it.add(json!({"mac": mac})).unwrap();
            assert!(it.change(|driver, card| card.pinned && driver.grant(card, card.vf.mac)));
            it.del_leaves_it_clean();
        }
    });
}

#[test]
fn a_vf_in_a_virtual_machine_is_released_although_it_may_not_have_its_address_back() {
    let without_pf = |node: &Node| {
        fs::remove_file(node.path(&format!("sys/bus/pci/devices/{VF_ADDRESS}/physfn"))).unwrap()
    };
    story(&Iavf::Ice, without_pf, |it| {
        it.add(json!({})).unwrap();
        it.node.administer(VfSetting::Mac(BONDS_MAC));
        it.call("DEL").unwrap();
        assert_fails(it.add(json!({"mac": MAC})), Code::UNSUPPORTED_FIELD, "Permission denied");
    });
}

#[test]
fn a_record_that_names_mlx4s_other_port_is_released() {
    story(&Mlx4, as_new, |it| {
        it.add(json!({"mac": MAC, "vlan": 5})).unwrap();
        let path = it.node.path("state/pod0-net1");
        let mut record: Value = fs::read_to_string(&path).unwrap().parse().unwrap();
        (record["ferrule"], record["Master"]) = (Value::Null, "other".into());
        record["OrigVfState"]["Vlan"] = 4095.into();
        fs::write(path, record.to_string()).unwrap();
        it.del_leaves_it_clean();
    });
}

#[test]
fn the_82599s_refusal_of_a_jumbo_mtu_names_the_pfs() {
    story(
        &Ixgbe,
        |node| node.model.card().pf_mtu = 1500,
        |it| {
            assert_fails(
                it.add(json!({"mtu": 9000})),
                Code::UNSUPPORTED_FIELD,
                "ip link set pf0 mtu 9000",
            );
            it.assert_clean();
        },
    );
}

#[test]
fn mellanox_gets_the_vfs_address_before_it_checks_for_spoofing() {
    for driver in [&Mlx5::Legacy as &dyn Driver, &Mlx4] {
        story(driver, as_new, |it| {
            it.add(json!({"spoofchk": "on"})).unwrap();
            assert_eq!(it.card().vf.mac, OWN);
            it.del_leaves_it_clean();

            it.add(json!({"spoofchk": "on"})).unwrap();
            fs::write(it.node.path("state/pod0-net1"), "{").unwrap();
            it.call("DEL").unwrap();
            assert_eq!(it.card().vf.spoofchk, Some(false));
        });
    }
}

#[test]
fn i40es_einval_in_a_reset_is_waited_out_and_a_real_one_is_believed_at_once() {
    story(&Iavf::I40e, as_new, |it| {
        let disturb = || {
            it.reset_for(200);
            it.change(|_, card| card.busy_answers = 2);
        };
        disturb();
        it.add(json!({"mac": MAC})).unwrap();
        disturb();
        it.del_leaves_it_clean();

        let refused = || {
            assert_fails(
                it.add(json!({"min_tx_rate": 100})),
                Code::UNSUPPORTED_FIELD,
                "driver i40e",
            )
        };
        assert!(it.time(refused) < 1000);
        it.assert_clean();
    });
}

#[test]
fn iavf_is_given_time_to_restart_and_is_never_brought_up_on_the_host() {
    story(&Iavf::Ice, as_new, |it| {
        it.add(json!({"mac": MAC, "vlan": 5})).unwrap();
        it.del_leaves_it_clean();
        assert!(
            !it.has_logged("up on the host") && !it.has_logged("held RTNL"),
            "{:?}",
            it.card().log
        );
        assert_eq!(it.card().dev.permanent, OWN);
    });
}

#[test]
fn an_address_that_the_table_only_mirrored_is_not_left_pinned_and_a_pinned_one_stays() {
    let pinned = |node: &Node| node.administer(VfSetting::Mac(OWN));
    for driver in [&Iavf::Ice as &dyn Driver, &Igb, &Ixgbe, &Bnxt::Current] {
        for (prepare, may_change) in [(as_new as fn(&Node), true), (pinned, false)] {
            story(driver, prepare, |it| {
                for keys in [json!({}), json!({"mac": MAC})] {
                    it.add(keys).unwrap();
                    it.del_leaves_it_clean();
                }
                let changed = it.change(|driver, card| driver.set_mac(card, BONDS_MAC));
                assert_eq!(changed.is_ok(), may_change, "{driver:?}");
            });
        }
    }
}

#[test]
fn a_setting_that_is_accepted_and_ignored_fails_add_unless_the_table_cannot_show_it() {
    story(&Ixgbe, as_new, |it| {
        assert_fails(
            it.add(json!({"link_state": "enable"})),
            Code::UNSUPPORTED_FIELD,
            "does not read back",
        );
        it.assert_clean();
    });
    story(&Bnxt::Current, as_new, |it| {
        it.add(json!({"vlan": 5, "vlanProto": "802.1ad"})).unwrap();
        assert_eq!(it.card().vf.vlan, VfVlan { id: 5, qos: 0, protocol: VlanProtocol::Dot1Ad });
        it.call("CHECK").unwrap();
        it.del_leaves_it_clean();
    });
}

#[test]
fn mlx4_is_read_at_the_vfs_own_port_and_loses_the_rate_that_it_hides() {
    story(&Mlx4, as_new, |it| {
        assert_fails(
            it.add(json!({"max_tx_rate": 100})),
            Code::UNSUPPORTED_FIELD,
            "does not read back",
        );
        it.del_leaves_it_clean();
        for keys in [json!({"vlan": 5, "max_tx_rate": 100}), json!({"vlan": 0})] {
            it.add(keys).unwrap();
            it.call("CHECK").unwrap();
            it.del_leaves_it_clean();
        }
    });
}

#[test]
fn mlx5_in_switchdev_mode_takes_auto_as_met_and_names_the_mode_in_a_refusal() {
    story(&Mlx5::Switchdev, as_new, |it| {
        it.add(json!({"link_state": "auto", "ipam": true})).unwrap();
        it.call("CHECK").unwrap();
        it.del_leaves_it_clean();
        assert_eq!(it.card().log, ["up", "announced"]);
        for keys in [json!({"vlan": 5}), json!({"link_state": "disable"})] {
            assert_fails(it.add(keys), Code::UNSUPPORTED_FIELD, "switchdev");
            it.assert_clean();
        }
    });
}

#[test]
fn mlx5_is_not_waited_for_when_it_has_carrier_at_once() {
    story(&Mlx5::Legacy, as_new, |it| {
        assert_eq!(it.time(|| it.add(json!({"ipam": true})).unwrap()), 0);
        assert!(it.has_logged("announced"));
    });
}

#[test]
fn a_rate_that_cannot_be_cleared_without_link_is_cleared_by_a_later_del() {
    for driver in [&Ixgbe as &dyn Driver, &Igb, &Iavf::Ice] {
        story(driver, as_new, |it| {
            let keys = json!({"max_tx_rate": 100, "vlan": 5, "mac": MAC});
            it.add(keys.clone()).unwrap();
            it.change(|_, card| card.has_link = false);
            assert_fails(it.call("DEL"), Code::TRY_AGAIN, "while pf0 has no link");
            let mut now = it.node.lasting();
            assert_eq!(std::mem::take(&mut now.vf.max_tx_rate), 100);
            assert_eq!(now, it.before);
            it.change(|_, card| card.has_link = true);
            it.del_leaves_it_clean();

            it.change(|_, card| card.has_link = false);
            assert_fails(it.add(keys), Code::TRY_AGAIN, "while pf0 has no link");
            it.assert_clean();
        });
    }
}

#[test]
fn old_bnxt_firmwares_refusal_is_known_for_one() {
    story(&Bnxt::OldFirmware, as_new, |it| {
        assert_fails(it.add(json!({"spoofchk": "on"})), Code::UNSUPPORTED_FIELD, "driver bnxt_en");
        it.assert_clean();
    });
}

#[test]
fn nothing_of_the_pods_is_left_on_a_vf_that_changed_its_driver_either_way() {
    for driver in
        [&Igb as &dyn Driver, &Ixgbe, &Iavf::I40e, &Iavf::Ice, &Mlx5::Legacy, &Bnxt::Current]
    {
        for (prepare, drivers) in
            [(as_new as fn(&Node), &[false][..]), (as_new, &[false, true]), (on_vfio, &[true])]
        {
            story(driver, prepare, |it| {
                it.add(json!({"mac": MAC, "vlan": 5, "trust": "on"})).unwrap();
                drivers.iter().for_each(|&is_bound| it.node.rebind(is_bound));
                it.call("DEL").unwrap();
                let (now, Card { dev, is_bound, .. }) = (it.node.lasting(), it.card());
                let row = (driver, drivers);
                assert_eq!(
                    (now.vf, now.pinned, now.cut_off),
                    (it.before.vf.clone(), false, false),
                    "{row:?}"
                );
                assert!(!is_bound || dev.mac != PODS_MAC, "{row:?}");
            });
        }
    }
}
