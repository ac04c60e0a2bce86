//! How a plugin, which lives for one call, gets that call into the node's metrics.
//!
//! It sends one message to a socket of the device plugin. Where no one listens, that costs a
//! refused `connect`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use crate::Code;

/// The socket's name in the device-info folder, which the plugins and the device plugin share.
pub const SOCKET: &str = ".cni-calls.sock";

/// An ADD or a DEL that has ended. It is sent as JSON, on a connection of its own.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ended {
    /// The program's name.
    pub plugin: String,
    /// `ADD` or `DEL`.
    pub verb: String,
    /// That of its failure.
    pub code: Option<Code>,
    /// How long it took.
    pub seconds: f64,
}

impl Ended {
    /// Never waits: with a listener that is stuck, the connection is queued or refused.
    pub(crate) async fn send(&self) -> std::io::Result<()> {
        let socket = Path::new(ferrule_pci::device_info::PLUGIN_DIR).join(SOCKET);
        UnixStream::connect(socket).await?.write_all(&serde_json::to_vec(self)?).await
    }
}
