//! Why a request failed.

use ferrule_cni::Code;
use http::StatusCode;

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
    },
    /// The answer is too large, or is not the object that was asked for.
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
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(refusal) => Self::Refused {
                // The API server's own refusals always have a code.
                status: StatusCode::from_u16(refusal.code).unwrap_or(StatusCode::BAD_GATEWAY),
                message: refusal.message,
            },
            kube::Error::BuildRequest(error) => Self::Invalid(error.to_string()),
            kube::Error::SerdeError(error) => error.into(),
            kube::Error::FromUtf8(error) => Self::Undecodable(error.to_string()),
            kube::Error::Service(error) if error.is::<ferrule_json::Error>() => {
                Self::Undecodable(error.to_string())
            }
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
            Error::Undecodable(_) => Self::new(Code::DECODE, error),
            Error::Unreachable(_) | Error::Unavailable { .. } => Self::new(Code::TRY_AGAIN, error),
        }
    }
}

/// The outer layers say only "client error (Connect)".
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// For an error about a kubeconfig: a YAML error goes on to quote the file, and with it the token.
pub(crate) fn first_line(error: impl ToString) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
