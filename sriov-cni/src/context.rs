//! What every step of one call needs, and how the errors of lower layers get their CNI codes.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ferrule_cni::log::Log;
use ferrule_cni::{Attachment, Code, Error, Request, files};
use ferrule_link::{Errno, Netlink};

use crate::Sriov;
use crate::store::State;

/// This node, as one call sees it.
pub(crate) struct Node<'a> {
    pub sriov: &'a Sriov,
    pub state: State<'a>,
    /// A socket in the host's namespace.
    pub host: Netlink,
    pub boot_id: String,
    pub log: Log,
    /// The call being served. The operator's tool has none.
    pub request: Option<&'a Request>,
    /// What that call is about. GC and STATUS have none.
    pub attachment: Option<&'a Attachment>,
    pub cni_path: &'a [PathBuf],
}

impl<'a> Node<'a> {
    pub(crate) fn open(
        sriov: &'a Sriov,
        log: Log,
        request: Option<&'a Request>,
        cni_path: &'a [PathBuf],
    ) -> Result<Self, Error> {
        let host = Netlink::open().step("reach the kernel")?;
        Ok(Self {
            sriov,
            state: State::new(&sriov.state_dir),
            host,
            boot_id: files::boot_id()?,
            log,
            request,
            attachment: None,
            cni_path,
        })
    }
}

/// Words a lower layer's error as `cannot <step>: <cause>`.
pub(crate) trait Step<T> {
    fn step(self, step: impl Display) -> Result<T, Error>;
}

impl<T> Step<T> for ferrule_link::Result<T> {
    fn step(self, step: impl Display) -> Result<T, Error> {
        self.map_err(|error| {
            let code = if is_transient(&error) { Code::TRY_AGAIN } else { Code::INTERNAL };
            Error::new(code, format_args!("cannot {step}: {error}"))
        })
    }
}

impl<T> Step<T> for Result<T, ferrule_pci::Error> {
    fn step(self, step: impl Display) -> Result<T, Error> {
        self.map_err(|error| match error {
            ferrule_pci::Error::NoDevice { .. } => invalid(error),
            error => Error::new(Code::IO, format_args!("cannot {step}: {error}")),
        })
    }
}

pub(crate) fn invalid(message: impl Display) -> Error {
    Error::new(Code::INVALID_CONFIG, message)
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

/// Whether the same request may well succeed later.
fn is_transient(error: &ferrule_link::Error) -> bool {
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

/// Paces attempts at something whose readiness the kernel announces by no event.
pub(crate) struct Patience {
    until: Instant,
    pause: Duration,
}

impl Patience {
    const FIRST_PAUSE: Duration = Duration::from_millis(2);
    const LONGEST_PAUSE: Duration = Duration::from_millis(100);

    pub(crate) fn new(deadline: Duration) -> Self {
        Self { until: Instant::now() + deadline, pause: Self::FIRST_PAUSE }
    }

    /// Waits before another attempt, or returns false if the deadline has passed.
    pub(crate) fn pause(&mut self) -> bool {
        let Some(left) = self.until.checked_duration_since(Instant::now()) else { return false };
        std::thread::sleep(self.pause.min(left));
        self.pause = Self::LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}
