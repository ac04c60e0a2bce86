//! Names that end up in file paths, checked once so that none can leave its directory.

use std::fmt;
use std::str::FromStr;

/// A text that breaks the rule of its kind.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid {kind} {text:?}: {rule}")]
pub struct Invalid {
    kind: &'static str,
    text: String,
    rule: &'static str,
}

impl Invalid {
    /// Keeps only the start of `text`, which may be huge.
    pub fn new(kind: &'static str, text: &str, rule: &'static str) -> Self {
        Self { kind, text: text.chars().take(80).collect(), rule }
    }
}

/// Implements serde's traits by `Display` and `FromStr`.
macro_rules! text_type {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use text_type;

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $kind:literal, $is_valid:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl $type {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                if $is_valid(text) { Ok(Self(text.to_owned())) } else { Err(Invalid::new($kind, text, $rule)) }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        text_type!($type);
    };
}

const IDENTIFIER_RULE: &str =
    "use a letter or digit, then letters, digits, '_', '.' or '-', 255 at most";

fn is_identifier(text: &str) -> bool {
    text.len() <= 255
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

/// The kernel's rule, and no `%`, which it would expand as a pattern.
fn is_interface(text: &str) -> bool {
    (1..=15).contains(&text.len())
        && !matches!(text, "." | "..")
        && !text
            .contains(|c: char| matches!(c, '/' | ':' | '%') || c.is_whitespace() || c.is_control())
}

name! {
    /// `CNI_CONTAINERID`.
    ContainerId, "container ID", is_identifier, IDENTIFIER_RULE
}
name! {
    /// A config's `name`.
    NetworkName, "network name", is_identifier, IDENTIFIER_RULE
}
name! {
    /// The name of a network interface.
    IfName, "interface name", is_interface, "use 1 to 15 bytes without '/', ':', '%' or white space"
}
