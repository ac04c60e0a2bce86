//! Fuzz targets for the private parsers. Each returns `Some` if its input was accepted.

use std::path::Path;

use ferrule_cni::Request;

use crate::config::Config;
use crate::store::record::Record;
use crate::store::{Store, format};

fn written_and_read(record: &Record) -> Record {
    format::decode(&record.file, &format::encode(record).unwrap()).unwrap()
}

/// From a line of `CNI_ARGS` and a config come only options that are in range and can be recorded.
pub fn config(input: &[u8]) -> Option<()> {
    let (args, text) = str::from_utf8(input).ok()?.split_once('\n')?;
    let request = Request::from_config(ferrule_json::parse(text.as_bytes()).ok()?).ok()?;
    let Config { options, near_misses, .. } =
        Config::read(&Request { args: args.parse().ok()?, ..request }).ok()?;
    assert!(near_misses.iter().all(|key| !key.to_string().contains(char::is_control)));
    assert!(options.vlan.is_none_or(|vlan| vlan.id < 4095 && vlan.qos < 8));
    assert!(options.mac.is_none_or(|mac| !mac.is_zero() && !mac.is_multicast()));
    assert!(options.max_tx_rate.is_none_or(|max| max == 0 || options.min_tx_rate <= Some(max)));

    let record = Record { options, device_id: "0000:01:10.0".parse().ok(), ..Record::default() };
    assert_eq!(written_and_read(&record), record);
    Some(())
}

/// A record that is written again is the same, and names no file outside the state folder.
pub fn record(input: &[u8]) -> Option<()> {
    let record = format::decode("c-net1", input)?;
    let (store, device) = (Store::new(Path::new("/state")), record.device());
    assert_eq!(store.allocation_path(&device).parent(), Some(Path::new("/state/pci")));
    assert_eq!(store.lock_path(&device).parent(), Some(Path::new("/state/pci/vf_lock")));
    assert_eq!(written_and_read(&record), record);
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::option::of as maybe;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::{config, record};

    #[test]
    fn the_seeds_are_accepted() {
        config(include_bytes!("../../fuzz/seeds/sriov-config/device")).unwrap();
        config(include_bytes!("../../fuzz/seeds/sriov-config/master")).unwrap();
        record(include_bytes!("../../fuzz/seeds/sriov-record/full")).unwrap();
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_config_is_accepted_just_when_its_numbers_are_in_range(
            vlan in prop_oneof![0..3, 4092..4097],
            qos in maybe(0..10),
            (min, max) in (maybe(0..4), maybe(0..4)),
            trust in maybe(select(vec!["on", "OFF", "true", ""])),
            state in maybe(select(vec!["auto", "Enable", "disable", ""])),
        ) {
            let keys = json!({
                "vlan": vlan, "vlanQoS": qos, "min_tx_rate": min, "max_tx_rate": max, "trust": trust, "link_state": state,
            });
            let highest_qos = if vlan == 0 { 0 } else { 7 };
            let is_in_range = vlan <= 4094 && qos <= Some(highest_qos) && (max <= Some(0) || min <= max);
            prop_assert_eq!(config(format!("\n{keys}").as_bytes()).is_some(), is_in_range);
        }

        #[test]
        fn whatever_go_recorded_is_read_and_saved_back_the_same(
            name in "[a-z./]{1,6}",
            words in any::<[Option<String>; 4]>(),
            rate in any::<Option<i32>>(),
            numbers in any::<[Option<u16>; 5]>(),
        ) {
            let ([mac, protocol, trust, state], [vlan, qos, ether_type, max, link_state]) = (words, numbers);
            let keys = json!({
                "vlan": vlan, "vlanQoS": qos, "vlanProto": protocol, "min_tx_rate": rate, "trust": trust, "link_state": state,
                "OrigVfState": {
                    "HostIFName": name, "AdminMAC": mac, "Vlan": vlan, "VlanProto": ether_type, "MaxTxRate": max, "LinkState": link_state,
                },
            });
            prop_assert!(record(keys.to_string().as_bytes()).is_some());
        }
    }
}
