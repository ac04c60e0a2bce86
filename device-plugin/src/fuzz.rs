//! Fuzz targets for the private parsers. Each returns `Some` if its input was accepted.

use std::collections::BTreeSet;

use crate::config::{Config, migration_notes};

/// Pools have distinct names that are safe in a path, a reload changes none, and messages are one line.
pub fn config(input: &[u8]) -> Option<()> {
    let parse = |last: &Config| Config::parse(input, "intel.com", last);
    let outcome = parse(&Config::default());
    let messages = match &outcome {
        Ok(config) => [&config.errors[..], &config.warnings, &migration_notes(input)].concat(),
        Err(error) => vec![format!("{error:#}")],
    };
    for message in messages {
        assert!(!message.contains(char::is_control), "{message:?}");
    }

    let config = outcome.ok()?;
    let names: BTreeSet<_> = config.pools.iter().map(|pool| &pool.resource).collect();
    assert!(names.len() == config.pools.len());
    assert!(config.policies.iter().all(|policy| !names.contains(&policy.pool.resource)));
    for half in names.iter().flat_map(|name| name.splitn(2, '/')) {
        assert!(half.starts_with(|c: char| c.is_ascii_alphanumeric()));
        assert!(half.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)));
    }
    assert_eq!(parse(&config).unwrap().pools, config.pools);
    Some(())
}

/// What is replaced in a `HEADERS` frame lies in its payload, and the replacement is found in its place.
pub fn authority(frame: &[u8]) -> Option<()> {
    use crate::kubelet::authority::authority;
    let [_, _, _, _, flags, ..] = *frame.first_chunk::<9>()?;
    let value = authority(frame, flags)?;
    assert!(9 < value.start && value.start < value.end && value.end <= frame.len());
    let replaced = [&frame[..value.start], b"\x01k", &frame[value.end..]].concat();
    assert_eq!(authority(&replaced, flags), Some(value.start..value.start + 2));
    Some(())
}

#[test]
fn the_seeds_are_accepted() {
    config(include_bytes!("../../fuzz/seeds/pool-config/pools")).unwrap();
    config(include_bytes!("../../fuzz/seeds/pool-config/policies")).unwrap();
    authority(include_bytes!("../../fuzz/seeds/authority/request")).unwrap();
}
