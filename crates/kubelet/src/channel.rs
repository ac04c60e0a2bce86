use std::path::Path;

use tonic::transport::{Channel, Endpoint};

use crate::error::Error;

/// Opens a gRPC channel to a Unix socket. The caller sets the deadline.
pub async fn connect(socket: &Path) -> Result<Channel, Error> {
    let connect =
        async { Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect().await };
    connect
        .await
        .map_err(|error| Error::Connect { socket: socket.into(), cause: root_cause(&error) })
}

/// tonic's own text is only "transport error".
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
