//! One-line errors that say where the fault is.

use std::fmt::{self, Display};

use serde::de::{Expected, Unexpected};

/// Why a text could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is longer than its limit.
    #[error("larger than the limit of {limit} bytes")]
    TooLarge {
        /// The limit in bytes.
        limit: usize,
    },
    /// The text is not JSON, or is nested too deeply. The message has the line and column.
    #[error("invalid JSON: {0}")]
    Syntax(String),
    /// The text is JSON, but a value is not what its key needs.
    #[error("{path}{}{cause}", if path.is_empty() { "" } else { ": " })]
    Value {
        /// Such as `ipam.ranges[0][1].subnet`; empty for the whole document.
        path: String,
        /// What is wrong there.
        cause: String,
    },
}

impl Error {
    /// Gives the error a place, unless a deeper level already has.
    pub(crate) fn at(mut self, place: &impl Display) -> Self {
        if let Self::Value { path, .. } = &mut self
            && path.is_empty()
        {
            *path = place.to_string();
        }
        self
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::Value { path: String::new(), cause: cause.to_string() }
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        // serde names integer types, which mean nothing to the author of a config.
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "u8" => "0 to 255",
            "u16" => "0 to 65535",
            "u32" => "0 to 4294967295",
            "u64" | "usize" => "0 or more",
            other => other,
        };
        Self::custom(format_args!("expected {expected}, found {found}"))
    }

    fn unknown_variant(found: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!(
            "expected one of {}, found \"{}\"",
            expected.join(", "),
            Excerpt(found)
        ))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("\"{key}\" is required"))
    }
}

/// The start of a user's text, escaped so that it stays on one line.
pub(crate) struct Excerpt<'a>(pub(crate) &'a str);

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        chars.by_ref().take(64).try_for_each(|c| c.escape_debug().fmt(f))?;
        chars.next().map_or(Ok(()), |_| f.write_str("..."))
    }
}
