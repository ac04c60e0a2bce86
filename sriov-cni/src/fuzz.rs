//! Fuzz targets for the private parsers. Each returns `Some` if its input was accepted.

use std::path::Path;

use ferrule_cni::Request;

use crate::config::Config;
use crate::store::State;
use crate::store::record::Record;

fn written_and_read(record: &Record) -> Record {
    ferrule_json::from_slice(&serde_json::to_vec(record).unwrap()).unwrap()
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

    let mut record = Record::default();
    record.set_options(&options);
    assert_eq!(written_and_read(&record).options(), options);
    Some(())
}

/// A record that is written again restores the same, and names no file outside the state folder.
pub fn record(input: &[u8]) -> Option<()> {
    let record: Record = ferrule_json::from_slice(input).ok()?;
    let (state, device) = (State::new(Path::new("/state")), record.device());
    assert_eq!(state.allocation_path(&device).parent(), Some(Path::new("/state/pci")));
    assert_eq!(state.lock_path(&device).parent(), Some(Path::new("/state/pci/vf_lock")));

    let again = written_and_read(&record);
    assert_eq!((again.device(), again.attachment()), (device, record.attachment()));
    assert_eq!(again.original.settings(), record.original.settings());
    assert_eq!(serde_json::json!(again), serde_json::json!(record));
    Some(())
}

#[test]
fn the_seeds_are_accepted() {
    config(include_bytes!("../../fuzz/seeds/sriov-config/device")).unwrap();
    config(include_bytes!("../../fuzz/seeds/sriov-config/master")).unwrap();
    record(include_bytes!("../../fuzz/seeds/sriov-record/full")).unwrap();
}
