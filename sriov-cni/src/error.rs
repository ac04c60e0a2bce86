//! Why a call failed, and whether trying again can help.
//!
//! An error keeps its cause until it leaves the crate, and only then gets a CNI code.

use std::fmt::Display;

use ferrule_cni::Code;
use ferrule_link::Errno;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The config is wrong, or names a device that cannot be given to a pod.
    #[error("{0}")]
    Config(String),
    /// A `CNI_*` variable is wrong.
    #[error("{0}")]
    Environment(String),
    #[error("CNI_NETNS: {0}")]
    Netns(ferrule_link::Error),
    /// The device has no way to take an option.
    #[error("{0}")]
    Unsupported(String),
    /// Something is taken or not ready, and may be later.
    #[error("{0}")]
    NotYet(String),
    /// The PF has no link, and its driver takes no rate without one.
    #[error("{0}")]
    NoLink(String),
    /// A live pod has the device.
    #[error("{0}")]
    Allocated(String),
    /// An attachment, or an IPAM plugin's answer, is not as it must be.
    #[error("{0}")]
    Broken(String),
    #[error("{file} is not attached: {why}")]
    NotAttached { file: String, why: &'static str },
    /// A Go record's owner is known only from its file's name, and this name tells none.
    #[error("its name is not <container>-<ifname>")]
    NoOwner,
    /// A record cannot be put into JSON, as when a path in it is not UTF-8.
    #[error(transparent)]
    Unwritable(serde_json::Error),

    #[error("cannot {step}: {cause}")]
    Kernel { step: String, cause: ferrule_link::Error },
    /// A driver does not take an option's value.
    #[error("cannot {step}: {cause}")]
    OptionRefused { step: String, cause: ferrule_link::Error },
    /// The kernel does not take a route that IPAM gave.
    #[error("cannot {step}: {cause}")]
    RouteRefused { step: String, cause: ferrule_link::Error },
    #[error("cannot {step}: {cause}")]
    Sysfs { step: String, cause: ferrule_pci::Error },
    /// From an IPAM plugin or a shared crate, which has given it a code already.
    #[error(transparent)]
    Coded(#[from] ferrule_cni::Error),

    #[error("{subject}: {cause}")]
    About { subject: String, cause: Box<Self> },
    #[error("{cause}; {remark}")]
    Remarked { cause: Box<Self>, remark: String },
    /// Two steps failed, neither because of the other.
    #[error("{0}; {1}")]
    Both(Box<Self>, Box<Self>),
    /// STATUS has found that ADD would fail like this.
    #[error(transparent)]
    Unavailable(Box<Self>),
}

impl Error {
    pub(crate) fn kernel(step: impl Display, cause: ferrule_link::Error) -> Self {
        Self::Kernel { step: step.to_string(), cause }
    }

    /// Whether the same call may well succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::NotYet(_) | Self::NoLink(_) | Self::Allocated(_) => true,
            Self::Kernel { cause, .. } => is_shortage_or_delay(cause),
            Self::Coded(error) => error.code() == Code::TRY_AGAIN,
            Self::About { cause, .. } | Self::Remarked { cause, .. } => cause.is_transient(),
            Self::Both(first, second) => first.is_transient() || second.is_transient(),
            _ => false,
        }
    }

    /// Puts `subject: ` before the message.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::About { subject: subject.to_string(), cause: self.into() }
    }

    /// Appends a hint, or the failure of a clean-up. That does not change what kind of error it is.
    pub(crate) fn and(self, remark: impl Display) -> Self {
        Self::Remarked { cause: self.into(), remark: remark.to_string() }
    }

    /// Appends the failure of a clean-up, if it failed.
    pub(crate) fn after(self, clean_up: Result<()>) -> Self {
        match clean_up {
            Ok(()) => self,
            Err(further) => self.and(further),
        }
    }

    /// Success if there are no errors, else all of them as one.
    pub(crate) fn all(errors: impl IntoIterator<Item = Self>) -> Result<()> {
        let both = |first: Self, second: Self| Self::Both(first.into(), second.into());
        errors.into_iter().reduce(both).map_or(Ok(()), Err)
    }

    fn code(&self) -> Code {
        match self {
            Self::NotYet(_) | Self::NoLink(_) | Self::Allocated(_) => Code::TRY_AGAIN,
            Self::Kernel { .. } | Self::Both(..) if self.is_transient() => Code::TRY_AGAIN,
            Self::Config(_) | Self::RouteRefused { .. } => Code::INVALID_CONFIG,
            Self::Environment(_) => Code::INVALID_ENVIRONMENT,
            Self::Netns(_) => Code::INVALID_NETNS,
            Self::Unsupported(_) | Self::OptionRefused { .. } => Code::UNSUPPORTED_FIELD,
            Self::Broken(_) | Self::Kernel { .. } => Code::INTERNAL,
            Self::NotAttached { .. } => Code::UNKNOWN_CONTAINER,
            Self::NoOwner => Code::DECODE,
            Self::Unwritable(_) | Self::Sysfs { .. } => Code::IO,
            Self::Coded(error) => error.code(),
            Self::About { cause, .. } | Self::Remarked { cause, .. } | Self::Both(cause, _) => {
                cause.code()
            }
            Self::Unavailable(cause) => match cause.code() {
                Code::LIMITED_CONNECTIVITY => Code::LIMITED_CONNECTIVITY,
                _ => Code::NOT_AVAILABLE,
            },
        }
    }
}

impl From<Error> for ferrule_cni::Error {
    fn from(error: Error) -> Self {
        Self::new(error.code(), error)
    }
}

impl From<ferrule_json::Error> for Error {
    fn from(error: ferrule_json::Error) -> Self {
        Self::Coded(error.into())
    }
}

impl From<ferrule_ipam::LeaseError> for Error {
    fn from(error: ferrule_ipam::LeaseError) -> Self {
        Self::Coded(error.into())
    }
}

/// Names the step in which a lower layer failed. It reads as `cannot <step>: <cause>`.
pub(crate) trait Step<T> {
    fn step(self, step: impl Display) -> Result<T>;
}

impl<T> Step<T> for ferrule_link::Result<T> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::kernel(step, cause))
    }
}

impl<T> Step<T> for Result<T, ferrule_pci::Error> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| match cause {
            ferrule_pci::Error::NoDevice { .. } => Error::Config(cause.to_string()),
            cause => Error::Sysfs { step: step.to_string(), cause },
        })
    }
}

/// Turns "there is no such link or namespace" into `None`.
pub(crate) fn found<T>(result: ferrule_link::Result<T>) -> ferrule_link::Result<Option<T>> {
    match result {
        Err(error) if error.is_missing() => Ok(None),
        result => result.map(Some),
    }
}

/// How a driver answers while it resets a VF or serves another.
pub(crate) fn is_busy(error: &ferrule_link::Error) -> bool {
    matches!(error.errno(), Some(Errno::AGAIN | Errno::BUSY))
}

/// How a driver says that it does not have a setting, or does not take that value.
pub(crate) fn is_refusal(error: &ferrule_link::Error) -> bool {
    /// The kernel's own, which is not meant to reach us. Older bnxt firmware leads to it.
    const ENOTSUPP: Errno = Errno::from_raw_os_error(524);
    use Errno as E;
    let refusals =
        [E::OPNOTSUPP, ENOTSUPP, E::PROTONOSUPPORT, E::INVAL, E::RANGE, E::ADDRNOTAVAIL, E::PERM];
    error.errno().is_some_and(|errno| refusals.contains(&errno))
}

fn is_shortage_or_delay(error: &ferrule_link::Error) -> bool {
    let errno = match error {
        ferrule_link::Error::Reply(_) => return true,
        ferrule_link::Error::System { cause, .. }
        | ferrule_link::Error::NetnsPath { cause, .. } => Errno::from_io_error(cause),
        error => error.errno(),
    };
    let shortages = [Errno::NOMEM, Errno::NOBUFS, Errno::MFILE, Errno::NFILE];
    let delays = [Errno::AGAIN, Errno::BUSY, Errno::TIMEDOUT, Errno::INTR];
    errno.is_some_and(|errno| shortages.contains(&errno) || delays.contains(&errno))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transient_step_makes_all_worth_retrying_but_a_transient_clean_up_does_not() {
        let wrong = || Error::Config("wrong".into());
        let busy = || Error::kernel("try", Errno::BUSY.into());
        let sent = |code| Error::from(ferrule_cni::Error::new(code, "sent")).about("ipam");
        let cases = [
            (busy().about("device").and("hint"), Code::TRY_AGAIN),
            (Error::all([wrong(), busy(), wrong()]).unwrap_err(), Code::TRY_AGAIN),
            (Error::all([wrong(), sent(Code::IO)]).unwrap_err(), Code::INVALID_CONFIG),
            (wrong().after(Err(busy())), Code::INVALID_CONFIG),
            (sent(Code::TRY_AGAIN), Code::TRY_AGAIN),
            (Error::Unavailable(busy().into()), Code::NOT_AVAILABLE),
            (Error::Unavailable(sent(Code(51)).into()), Code::LIMITED_CONNECTIVITY),
        ];
        for (error, code) in cases {
            let expected = (code, code == Code::TRY_AGAIN);
            assert_eq!((error.code(), error.is_transient()), expected, "{error}");
        }
    }
}
