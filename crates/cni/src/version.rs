//! Versions of the specification.

use std::str::FromStr;

use crate::Invalid;
use crate::names::text_type;

/// A supported `cniVersion`. The default is what a config without one means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names are the versions")]
pub enum Version {
    #[default]
    V0_1_0,
    V0_2_0,
    V0_3_0,
    V0_3_1,
    V0_4_0,
    V1_0_0,
    V1_1_0,
}

impl Version {
    /// Every supported version, oldest first.
    pub const ALL: [Self; 7] = [
        Self::V0_1_0,
        Self::V0_2_0,
        Self::V0_3_0,
        Self::V0_3_1,
        Self::V0_4_0,
        Self::V1_0_0,
        Self::V1_1_0,
    ];
    /// The newest supported version.
    pub const LATEST: Self = Self::V1_1_0;

    /// As written in a config.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V0_1_0 => "0.1.0",
            Self::V0_2_0 => "0.2.0",
            Self::V0_3_0 => "0.3.0",
            Self::V0_3_1 => "0.3.1",
            Self::V0_4_0 => "0.4.0",
            Self::V1_0_0 => "1.0.0",
            Self::V1_1_0 => "1.1.0",
        }
    }

    /// Reads a config's `cniVersion`, where empty means none.
    pub(crate) fn declared(text: &str) -> Result<Option<Self>, crate::Error> {
        let version = (!text.is_empty()).then(|| text.parse()).transpose();
        version.map_err(|error| crate::Error::new(crate::Code::INCOMPATIBLE_VERSION, error))
    }
}

impl FromStr for Version {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::ALL.into_iter().find(|version| version.as_str() == text.trim()).ok_or_else(|| {
            Invalid::new(
                "cniVersion",
                text,
                "incompatible CNI versions; use 0.1.0, 0.2.0, 0.3.0, 0.3.1, 0.4.0, 1.0.0 or 1.1.0",
            )
        })
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

text_type!(Version);
