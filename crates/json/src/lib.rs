//! JSON as Go reads it and as people write it.
//!
//! Any `#[derive(Deserialize)]` type read through this crate accepts:
//!
//! | Input | Read as |
//! |---|---|
//! | A key or an enum variant in any letter case | The declared one; the last duplicate wins |
//! | `null` | An absent key |
//! | `"100"`, `"0x64"`, `100.0` for an integer | 100 |
//! | `"true"`, `"ON"`, `"yes"`, `1` and their opposites for a `bool` | The boolean |
//! | A number or boolean for a string | Its text |
//! | One value for a list | A list of one |
//! | A byte-order mark (UTF-8 or UTF-16), CRLF | Plain text |
//!
//! `#[serde(flatten)]` and untagged enums buffer their input inside serde and so lose all of this.
//! Read the same [`Value`] into two structs instead.

mod de;
mod error;
mod keys;
mod scalar;
mod text;

use std::fmt::Display;
use std::str::FromStr;

use serde::de::{Deserialize, DeserializeOwned, Deserializer};
use serde_json::Value;

pub use error::Error;
pub use keys::{UnknownKey, get, remove, set};
pub use text::{MAX_BYTES, MAX_DEPTH, Object, parse, parse_up_to, read_up_to};

/// Reads a `T` from text of at most [`MAX_BYTES`], ignoring unknown keys.
pub fn from_slice<T: DeserializeOwned>(text: &[u8]) -> Result<T, Error> {
    from_value(&parse(text)?)
}

/// Reads a `T`, ignoring unknown keys.
pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    de::read(value, None)
}

/// Reads a `T` and lists the keys, at any depth, that its structs do not declare.
pub fn from_value_with_unknown<T: DeserializeOwned>(
    value: &Value,
) -> Result<(T, Vec<UnknownKey>), Error> {
    let unknown = Default::default();
    let read = de::read(value, Some(&unknown))?;
    Ok((read, unknown.into_inner()))
}

/// For `#[serde(default, deserialize_with = "...")]` on an `Option` whose Go twin takes `""` as unset.
pub fn empty_as_none<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
    match text.trim() {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(serde::de::Error::custom),
    }
}
