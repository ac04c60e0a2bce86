//! Why a request failed.

use std::time::Duration;

use ferrule_cni::Code;
use http::StatusCode;

/// The advice for a handshake or a key that fails for want of an algorithm.
pub(crate) const P521_HINT: &str = "if a certificate has a P-521 key, which Go reads and Ferrule \
    does not, issue it anew with an RSA, P-256 or P-384 key";

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed request. Its message is complete, and never quotes a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The credentials, or what was asked for, cannot be made into a request.
    #[error("{0}")]
    Invalid(String),
    /// No answer came.
    #[error("{0}")]
    Unreachable(String),
    /// The server said no.
    #[error("{status}{}{message}", if message.is_empty() { "" } else { ": " })]
    Refused {
        /// The HTTP status.
        status: StatusCode,
        /// The server's reason, if it gave one.
        message: String,
        /// How long it wants to be left alone.
        retry_after: Option<Duration>,
    },
    /// The answer is too large.
    #[error("cannot decode the API server's answer: larger than the limit of {limit} bytes")]
    TooLarge {
        /// The limit in bytes.
        limit: usize,
    },
    /// The answer is not the object that was asked for.
    #[error("cannot decode the API server's answer: {0}")]
    Undecodable(String),
    /// A failure that usually passes has lasted until the deadline.
    #[error("gave up on the API server at {server}: {cause}")]
    Unavailable {
        /// The server's URL.
        server: String,
        /// Why the last attempt failed.
        cause: String,
    },
}

impl Error {
    /// The HTTP status with which the server refused, if it did.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether to read the credentials and connect anew. The installer may have renewed the token.
    pub(crate) fn needs_new_connection(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || self.status() == Some(StatusCode::UNAUTHORIZED)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::BuildRequest(error) => Self::Invalid(error.to_string()),
            kube::Error::SerdeError(error) => error.into(),
            kube::Error::FromUtf8(error) => Self::Undecodable(error.to_string()),
            kube::Error::Service(error) => match error.downcast() {
                Ok(ours) => *ours,
                Err(error) => Self::Unreachable(root_cause(&*error)),
            },
            error => Self::Unreachable(root_cause(&error)),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Undecodable(error.to_string())
    }
}

impl From<Error> for ferrule_cni::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_) => Self::new(Code::INVALID_CONFIG, error),
            Error::Refused { status: StatusCode::FORBIDDEN, .. } => {
                Self::new(Code::INVALID_CONFIG, error).and("grant it in multus's ClusterRole")
            }
            Error::Refused { .. } => Self::new(Code::INTERNAL, error),
            Error::Undecodable(_) | Error::TooLarge { .. } => Self::new(Code::DECODE, error),
            Error::Unreachable(_) | Error::Unavailable { .. } => Self::new(Code::TRY_AGAIN, error),
        }
    }
}

/// The outer layers say only "client error (Connect)".
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    let cause = error.to_string();
    // rustls's words, when the server's key or its CA's is on a curve that ring lacks.
    match ["HandshakeFailure", "UnsupportedSignatureAlgorithm"].iter().any(|it| cause.contains(it))
    {
        true => format!("{cause}; {P521_HINT}"),
        false => cause,
    }
}

/// For an error about a kubeconfig: a YAML error goes on to quote the file, and with it the token.
pub(crate) fn first_line(error: impl ToString) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
