//! Fuzz targets for the public parsers. Each returns `Some` if its input was accepted.
//!
//! `run.sh` runs these and those in the other crates' `src/fuzz.rs`. A target has a name in
//! `main.rs` and a folder of that name in `seeds`, and the unit tests pass it those seeds.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use ferrule_cni::{AddResult, Args, ContainerId, IfName, Mac, Network, NetworkName, Version};
use ferrule_json::{Error, MAX_DEPTH};
use ferrule_kubelet::Checkpoint;
use serde_json::Value;

fn accepted<T>(outcome: Result<T, impl Display>) -> Option<T> {
    let refuse = |error: &dyn Display| {
        assert!(!error.to_string().contains(char::is_control), "not one line: {error}");
    };
    outcome.map_err(|error| refuse(&error)).ok()
}

/// The reader agrees with `serde_json`, however the text is saved, and an error has its place.
pub fn json(input: &[u8]) -> Option<()> {
    let ours = ferrule_json::parse(input);
    // serde_json's `Value` gives keys of this form a meaning.
    let text = str::from_utf8(input).ok().filter(|text| !text.contains("$serde_json::"));
    let Some(text) = text.filter(|text| !text.starts_with('\u{feff}')) else {
        return accepted(ours).map(drop);
    };
    match (&ours, serde_json::from_str::<Value>(text)) {
        (Ok(ours), theirs) => assert_eq!(*ours, theirs.unwrap()),
        (Err(error), Ok(_)) => assert!(error.to_string().contains(&format!("{MAX_DEPTH} levels"))),
        (Err(Error::Syntax(cause)), _) => {
            assert!(cause.contains(" at line ") || text.trim().is_empty(), "{cause}")
        }
        (Err(error), _) => assert!(matches!(error, Error::TooLarge { .. })),
    }
    let value = accepted(ours)?;

    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [saved.as_bytes(), &utf16] {
        assert_eq!(ferrule_json::parse(bytes).as_ref(), Ok(&value));
    }
    // What belongs to another plugin passes through a lenient read unchanged.
    assert_eq!(ferrule_json::from_value(&value).as_ref(), Ok(&value));
    accepted(ferrule_json::from_value::<Vec<u16>>(&value));
    accepted(ferrule_json::from_value::<Vec<bool>>(&value));
    Some(())
}

/// Pairs survive being written out, and no value can add one.
pub fn cni_args(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let mut one = Args::default();
    if accepted(one.set("KEY", text)).is_some() {
        assert!(one.to_string().split(';').eq([format!("KEY={text}").as_str()]));
    }
    let args: Args = accepted(text.parse())?;
    assert!(!args.to_string().contains('\0'));
    assert_eq!(args.to_string().parse().as_ref(), Ok(&args));
    assert_eq!(ferrule_json::from_value(&serde_json::json!(args)), Ok(args));
    Some(())
}

/// A name is one step of a path and one value of `CNI_ARGS`, and a MAC address has one spelling.
pub fn names(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let identifier = accepted(text.parse::<ContainerId>())
        .map(drop)
        .or(accepted(text.parse::<NetworkName>()).map(drop));
    if identifier.is_some() {
        Args::default().set("KEY", text).unwrap();
    }
    let name = identifier.or(accepted(text.parse::<IfName>()).map(drop));
    if name.is_some() {
        assert_eq!(Path::new("/dir").join(text).file_name(), Some(text.as_ref()));
    }
    let mac = accepted(text.parse::<Mac>());
    name.or(mac.map(|mac| assert_eq!(mac.to_string().parse(), Ok(mac))))
}

/// A result loses nothing in the newest version, and no more on a second pass through an older one.
pub fn result(input: &[u8]) -> Option<()> {
    let result = accepted(AddResult::from_slice(input))?;
    assert_eq!(AddResult::from_json(&result.to_json(Version::LATEST)).as_ref(), Ok(&result));
    for version in Version::ALL {
        let written = result.to_json(version);
        let read = AddResult::from_json(&written).unwrap();
        assert_eq!(read.to_json(version), written);
        assert_eq!((read.ips.is_empty(), &read.dns), (result.ips.is_empty(), &result.dns));
    }
    Some(())
}

/// A network that is recorded for DEL comes back as the same network.
pub fn network(input: &[u8]) -> Option<()> {
    let network = accepted(Network::from_json(&ferrule_json::parse(input).ok()?))?;
    assert!(network.types().count() > 0 && network.types().all(|plugin| !plugin.is_empty()));
    let text = network.to_json().to_string();
    let again = Network::from_json(&ferrule_json::parse(text.as_bytes()).unwrap()).unwrap();
    assert_eq!((&again.name, again.version), (&network.name, network.version));
    assert!(again.types().eq(network.types()));
    assert_eq!(again.to_json(), network.to_json());
    Some(())
}

/// No device of an entry is lost or repeated, and a torn file is an error.
pub fn checkpoint(input: &[u8]) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let checkpoint = accepted(Checkpoint::read(file.path()))?;
    let mut lists = checkpoint.pods.values().flat_map(|devices| devices.values());
    assert!(lists.all(|ids| ids.is_sorted_by(|a, b| a < b)));

    let plain: Value = serde_json::from_slice(input).unwrap_or_default();
    for entry in plain["Data"]["PodDeviceEntries"].as_array().into_iter().flatten() {
        let text = |key| entry[key].as_str().unwrap();
        let by_node = entry["DeviceIDs"].as_object().into_iter().flatten();
        for id in by_node.flat_map(|(_, ids)| ids.as_array().unwrap()) {
            assert!(
                checkpoint.pods[text("PodUID")][text("ResourceName")].iter().any(|held| id == held)
            );
        }
    }
    file.as_file().set_len(input.trim_ascii_end().len() as u64 - 1).unwrap();
    Checkpoint::read(file.path()).unwrap_err();
    Some(())
}

#[test]
fn the_seeds_are_accepted() {
    json(include_bytes!("../seeds/json/kinds")).unwrap();
    cni_args(include_bytes!("../seeds/cni-args/pod")).unwrap();
    names(include_bytes!("../seeds/names/interface")).unwrap();
    names(include_bytes!("../seeds/names/mac")).unwrap();
    result(include_bytes!("../seeds/result/new")).unwrap();
    result(include_bytes!("../seeds/result/old")).unwrap();
    network(include_bytes!("../seeds/network/list")).unwrap();
    checkpoint(include_bytes!("../seeds/checkpoint/pods")).unwrap();
}
