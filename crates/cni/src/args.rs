//! `CNI_ARGS`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Invalid;

const MAX_BYTES: usize = 16 << 10;

/// The pairs of `CNI_ARGS`, in order and each key once. Keys are case-sensitive.
///
/// No key or value can hold a `;`, so writing the pairs out never makes more of them.
/// In JSON they are a list of `[key, value]`, as in libcni's cache.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(String, String)>")]
pub struct Args(Vec<(String, String)>);

impl Args {
    /// The value of `key`, unless it is absent or empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|&(name, value)| name == key && !value.is_empty()).map(|(_, value)| value)
    }

    /// Adds a pair, or replaces the value that `key` has.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Invalid> {
        if key.is_empty() || key.contains(['=', ';', '\0']) || value.contains([';', '\0']) {
            return Err(Invalid::new(
                "CNI_ARGS pair",
                &format!("{key}={value}"),
                "write KEY=VALUE without ';'",
            ));
        }
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => value.clone_into(old),
            None => self.0.push((key.to_owned(), value.to_owned())),
        }
        Ok(())
    }

    /// The pairs, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl TryFrom<Vec<(String, String)>> for Args {
    type Error = Invalid;

    fn try_from(pairs: Vec<(String, String)>) -> Result<Self, Invalid> {
        let mut args = Self::default();
        pairs.iter().try_for_each(|(key, value)| args.set(key, value))?;
        Ok(args)
    }
}

impl FromStr for Args {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_BYTES {
            return Err(Invalid::new("CNI_ARGS", text, "longer than 16 KiB"));
        }
        let mut args = Self::default();
        for pair in text.split(';').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair
                .split_once('=')
                .ok_or_else(|| Invalid::new("CNI_ARGS pair", pair, "write KEY=VALUE"))?;
            args.set(key, value)?;
        }
        Ok(args)
    }
}

impl fmt::Display for Args {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(index, (key, value))| {
            write!(f, "{}{key}={value}", if index == 0 { "" } else { ";" })
        })
    }
}
