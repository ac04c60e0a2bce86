//! What a plugin is asked to do.

use std::fmt;
use std::str::FromStr;

use crate::{Invalid, Version};

/// `CNI_COMMAND`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the specification's")]
pub enum Verb {
    Add,
    Del,
    Check,
    Gc,
    Status,
    Version,
}

impl Verb {
    /// Whether a config of this version may be sent the verb.
    pub fn exists_in(self, version: Version) -> bool {
        match self {
            Self::Add | Self::Del | Self::Version => true,
            Self::Check => version >= Version::V0_4_0,
            Self::Gc | Self::Status => version >= Version::V1_1_0,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Add => "ADD",
            Self::Del => "DEL",
            Self::Check => "CHECK",
            Self::Gc => "GC",
            Self::Status => "STATUS",
            Self::Version => "VERSION",
        }
    }
}

impl FromStr for Verb {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        [Self::Add, Self::Del, Self::Check, Self::Gc, Self::Status, Self::Version]
            .into_iter()
            .find(|verb| verb.as_str() == text)
            .ok_or_else(|| Invalid::new("verb", text, "use ADD, DEL, CHECK, GC, STATUS or VERSION"))
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
