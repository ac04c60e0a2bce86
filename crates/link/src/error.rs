use std::io;
use std::path::PathBuf;

use rustix::io::Errno;

/// The result of every call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Callers add which link they meant, since the kernel knows only indexes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel or a driver refused a request.
    #[error("{errno}{}", reason.as_ref().map(|text| format!(": {text}")).unwrap_or_default())]
    Kernel {
        /// The error number.
        errno: Errno,
        /// The extended acknowledgement, which many drivers do not give.
        reason: Option<String>,
    },
    /// A system call other than the request itself failed.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was being done.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
    /// A namespace's path could not be opened, made or removed.
    #[error("network namespace {path:?}: {cause}")]
    NetnsPath {
        /// The path.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The path exists but holds no network namespace, as after an unmount.
    #[error("{path:?} is not a network namespace")]
    NotNetns {
        /// The path.
        path: PathBuf,
    },
    /// The kernel's reply was late, too large or made no sense.
    #[error("bad netlink reply: {0}")]
    Reply(&'static str),
}

impl Error {
    /// The error number of a refused request.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Kernel { errno, .. } => Some(*errno),
            _ => None,
        }
    }

    /// Whether the link, or the namespace behind a path, does not exist.
    pub fn is_missing(&self) -> bool {
        match self {
            Self::Kernel { errno, .. } => *errno == Errno::NODEV,
            Self::NetnsPath { cause, .. } => {
                matches!(
                    Errno::from_io_error(cause),
                    Some(Errno::NOENT | Errno::NOTDIR | Errno::SRCH)
                )
            }
            Self::NotNetns { .. } => true,
            _ => false,
        }
    }

    pub(crate) fn system<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::System { action, cause: cause.into() }
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Kernel { errno, reason: None }
    }
}
