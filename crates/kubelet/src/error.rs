use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// A failure to learn something from the kubelet. Its text includes the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing accepts connections on the socket.
    #[error("cannot connect to {}: {cause}", socket.display())]
    Connect {
        /// The socket.
        socket: PathBuf,
        /// Why not.
        cause: String,
    },
    /// The kubelet answered with an error.
    #[error("the kubelet at {} answered {:?}: {}", socket.display(), status.code(), status.message())]
    Refused {
        /// The socket.
        socket: PathBuf,
        /// The answer.
        status: Box<tonic::Status>,
    },
    /// The kubelet did not answer in time.
    #[error("the kubelet at {} did not answer within {deadline:.1?}", socket.display())]
    Timeout {
        /// The socket.
        socket: PathBuf,
        /// How long it had.
        deadline: Duration,
    },
    /// The checkpoint is missing, too large or malformed.
    #[error("cannot read the kubelet's checkpoint {}: {cause}", path.display())]
    Checkpoint {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
}
