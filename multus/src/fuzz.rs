//! Fuzz targets for the private parsers. Each returns `Some` if its input was accepted.

use std::path::Path;

use ferrule_cni::{Args, ContainerId, IfName};

use crate::config::Config;
use crate::selection::{self, Selection};
use crate::state::{Record, Store};

/// A tenant's text can add no step to a URL or a path, and no pair to `CNI_ARGS`.
pub fn annotation(input: &[u8]) -> Option<()> {
    let (selections, misspelt) = selection::parse(str::from_utf8(input).ok()?, "own").ok()?;
    assert!(misspelt.iter().all(|key| !key.to_string().contains(char::is_control)));
    for selection in &selections {
        for name in [&selection.namespace, &selection.name] {
            assert!(name.starts_with(|c: char| c.is_ascii_alphanumeric()));
            assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)));
        }
        let interface = selection.interface.as_ref().map_or("", IfName::as_str);
        assert!(interface.len() <= 15 && !interface.contains(['/', '\0']));

        let mac = selection.mac.map(|mac| mac.to_string());
        let guid = selection.infiniband_guid.map(|guid| guid.to_string());
        for value in selection.ips().iter().map(ToString::to_string).chain(mac).chain(guid) {
            assert!(value.chars().all(|c| c.is_ascii_hexdigit() || ":./".contains(c)));
        }
        assert!(selection.ips().iter().all(|ip| ip.to_string().parse() == Ok(*ip)));

        // Its name in `network-status` selects the same network from any namespace.
        let plain = Selection::of(&selection.namespace, &selection.name);
        assert_eq!(selection::parse_networks(&selection.to_string(), "other"), Ok(vec![plain]));
    }
    Some(())
}

/// No config turns a deadline off, keeps a pod from its own networks, or drops `CNI_PATH`.
pub fn config(input: &[u8]) -> Option<()> {
    let (config, misspelt) = Config::read_with_misspelt(&ferrule_json::parse(input).ok()?).ok()?;
    assert!(misspelt.iter().all(|key| !key.to_string().contains(char::is_control)));
    for deadline in [config.api_timeout(), config.delegate_timeout(), config.readiness_timeout()] {
        assert!((1..=u16::MAX.into()).contains(&deadline.as_secs()));
    }
    config.check_isolation("own", "own").unwrap();
    assert!(!config.multus_namespace().is_empty());
    let path = config.plugin_path(&["/bin".into()]);
    assert_eq!(path.iter().filter(|dir| *dir == Path::new("/bin")).count(), 1);
    assert!(path.iter().all(|dir| !dir.as_os_str().is_empty()));
    Some(())
}

/// A record that a failed DEL writes again still says the same, and names no file outside the store.
pub fn record(input: &[u8]) -> Option<()> {
    let (container, primary): (ContainerId, IfName) = ("c".parse().ok()?, "eth0".parse().ok()?);
    let decode = |text: &[u8]| Record::decode(&container, &primary, text);
    let mut record = decode(input)?;
    assert_eq!(decode(&input[..input.len() / 2]).filter(|torn| *torn != record), None);
    for delegate in &record.delegates {
        let path = Store::new("/store").results.path(&container, delegate);
        assert_eq!(path.parent(), Some(Path::new("/store/results")));
    }
    let args = record.sandbox.args.to_string();
    assert_eq!(args.parse::<Args>().as_ref(), Ok(&record.sandbox.args));

    let again = decode(record.encode().as_bytes()).unwrap();
    for (before, after) in record.delegates.iter_mut().zip(&again.delegates) {
        // Writing a config respells its name and version.
        assert_eq!(before.network.to_json(), after.network.to_json());
        before.network = after.network.clone();
    }
    assert_eq!(again, record);
    Some(())
}

#[test]
fn the_seeds_are_accepted() {
    annotation(include_bytes!("../../fuzz/seeds/annotation/short")).unwrap();
    annotation(include_bytes!("../../fuzz/seeds/annotation/list")).unwrap();
    config(include_bytes!("../../fuzz/seeds/multus-config/full")).unwrap();
    record(include_bytes!("../../fuzz/seeds/multus-record/two")).unwrap();
}
