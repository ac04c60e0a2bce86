//! Every failure here is a CNI error, since most are a delegate's and keep its code.

use std::fmt::Display;

use ferrule_cni::{Code, Error};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in what an administrator or a pod's owner wrote.
pub(crate) fn invalid(message: impl Display) -> Error {
    Error::new(Code::INVALID_CONFIG, message)
}

pub(crate) fn bad_netns(error: impl Display) -> Error {
    Error::new(Code::INVALID_NETNS, error).context("CNI_NETNS")
}
