//! The error for a config that is wrong.

use std::fmt::Display;

use ferrule_cni::{Code, Error};

pub(crate) fn invalid(message: impl Display) -> Error {
    Error::new(Code::INVALID_CONFIG, message)
}
