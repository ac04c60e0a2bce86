//! The error that crosses a plugin's process boundary.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::text::one_line;

/// A CNI error code. Plugins may define their own from 100 on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code(pub u32);

impl Code {
    /// The config's version is unknown, or too old for the verb.
    pub const INCOMPATIBLE_VERSION: Self = Self(1);
    /// The config asks for something that this plugin or device cannot do.
    pub const UNSUPPORTED_FIELD: Self = Self(2);
    /// The container does not exist.
    pub const UNKNOWN_CONTAINER: Self = Self(3);
    /// A `CNI_*` variable is missing or malformed.
    pub const INVALID_ENVIRONMENT: Self = Self(4);
    /// A read or write failed.
    pub const IO: Self = Self(5);
    /// The input cannot be decoded.
    pub const DECODE: Self = Self(6);
    /// The config is decoded but wrong.
    pub const INVALID_CONFIG: Self = Self(7);
    /// `CNI_NETNS` is not a container's network namespace.
    pub const INVALID_NETNS: Self = Self(8);
    /// The condition should clear up by itself.
    pub const TRY_AGAIN: Self = Self(11);
    /// For STATUS: the plugin cannot serve ADD.
    pub const NOT_AVAILABLE: Self = Self(50);
    /// For STATUS: the plugin cannot serve ADD, and running containers may be affected.
    pub const LIMITED_CONNECTIVITY: Self = Self(51);
    /// Any other failure.
    pub const INTERNAL: Self = Self(999);
}

/// A failure with its CNI code. The message is always one line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{msg}")]
pub struct Error {
    code: Code,
    msg: String,
}

impl Error {
    /// An error with this code and message.
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, msg: one_line(&message.to_string()) }
    }

    /// The CNI code.
    pub fn code(&self) -> Code {
        self.code
    }

    /// Puts `context: ` before the message and keeps the code.
    #[must_use]
    pub fn context(self, context: impl Display) -> Self {
        Self::new(self.code, format_args!("{context}: {self}"))
    }

    /// Appends a further failure, as of a clean-up, and keeps this one's code.
    #[must_use]
    pub fn and(self, further: impl Display) -> Self {
        Self::new(self.code, format_args!("{self}; {further}"))
    }

    /// Success if there are no errors, else all of them under the code of the first.
    /// [`Code::TRY_AGAIN`] wins wherever it stands, or a caller would give up work that can succeed.
    pub fn all(errors: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let join = |all: Self, next: Self| {
            let code = if next.code == Code::TRY_AGAIN { next.code } else { all.code };
            Self { code, ..all.and(next) }
        };
        errors.into_iter().reduce(join).map_or(Ok(()), Err)
    }
}

impl From<ferrule_json::Error> for Error {
    fn from(error: ferrule_json::Error) -> Self {
        let code = match error {
            ferrule_json::Error::Value { .. } => Code::INVALID_CONFIG,
            _ => Code::DECODE,
        };
        Self::new(code, error)
    }
}
