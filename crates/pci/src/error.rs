use std::io;
use std::path::{Path, PathBuf};

use crate::PciAddress;

/// A failure to read or change sysfs or a device-info file. Its text includes the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No function has this address.
    #[error("PCI device {address} does not exist on this node")]
    NoDevice {
        /// The address that was asked for.
        address: PciAddress,
    },
    /// The kernel refused an access, or a file held something unexpected.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file that it was tried on.
        path: PathBuf,
        /// Why it failed.
        cause: io::Error,
    },
    /// The function did not end up with the driver that was asked for.
    #[error("driver {driver} did not take {address}; load it with modprobe, and see dmesg")]
    NotBound {
        /// The function.
        address: PciAddress,
        /// The driver.
        driver: String,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn malformed(path: &Path, text: &str) -> Self {
        let cause = io::Error::new(io::ErrorKind::InvalidData, format!("unexpected {text:?}"));
        Self::io("parse", path, cause)
    }
}

/// Turns "no such file" into `None`, since sysfs says "does not apply" by leaving a file out.
pub(crate) fn optional<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, Error> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match read {
        Ok(value) => Ok(Some(value)),
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        Err(cause) => Err(Error::io("read", path, cause)),
    }
}
