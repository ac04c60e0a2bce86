//! Keys in any letter case, and keys that nearly match.

use std::fmt;

use serde_json::Value;

use crate::Object;

/// The value that a struct field named `key` would get: the last one in any case that is not `null`.
pub fn get<'a>(object: &'a Object, key: &str) -> Option<&'a Value> {
    object
        .iter()
        .rev()
        .find(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_null())
        .map(|(_, v)| v)
}

/// Removes every spelling of `key` and returns what [`get`] would have.
pub fn remove(object: &mut Object, key: &str) -> Option<Value> {
    let mut last = None;
    object.retain(|name, value| {
        let matches = name.eq_ignore_ascii_case(key);
        if matches && !value.is_null() {
            last = Some(value.take());
        }
        !matches
    });
    last
}

/// Sets `key`, so that no other spelling of it can win in a reader that ignores case.
pub fn set(object: &mut Object, key: &str, value: impl Into<Value>) {
    remove(object, key);
    object.insert(key.to_owned(), value.into());
}

/// A key that the type being read does not declare.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownKey {
    /// Its place, itself included: `resourceList[0].selectors.vendor`.
    pub path: String,
    /// The key as written.
    pub key: String,
    /// The declared key that it nearly matches.
    pub suggestion: Option<&'static str>,
}

impl fmt::Display for UnknownKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown key \"{}\"", self.path)?;
        self.suggestion.map_or(Ok(()), |known| write!(f, "; did you mean \"{known}\"?"))
    }
}

pub(crate) fn nearest(key: &str, known: &[&'static str]) -> Option<&'static str> {
    let letters = |key: &str| key.replace(['_', '-', ' '], "").to_ascii_lowercase();
    let key = letters(key);
    let distance = |candidate: &str| {
        let candidate = letters(candidate);
        // Short words are near each other by chance.
        let allowed = match key.len().max(candidate.len()) {
            0..=3 => 0,
            4..=5 => 1,
            _ => 2,
        };
        (key.len().abs_diff(candidate.len()) <= allowed)
            .then(|| strsim::osa_distance(&key, &candidate))
            .filter(|&distance| distance <= allowed)
    };
    known.iter().filter_map(|&name| Some((distance(name)?, name))).min().map(|(_, name)| name)
}
