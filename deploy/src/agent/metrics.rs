//! The one metric of Go's daemon.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use ferrule_http::{Reply, StatusCode};
use prometheus::{IntCounterVec, Opts, Registry};
use tokio::net::TcpListener;

use crate::output::scrape;

pub(super) struct Requests(IntCounterVec);

impl Requests {
    pub(super) fn new() -> Result<Self> {
        let counter = Opts::new("multus_server_request_total", "Requests on the daemon's socket.");
        Ok(Self(IntCounterVec::new(counter, &["handler", "code", "method"])?))
    }

    pub(super) fn count(&self, handler: &str, method: &str, status: StatusCode) {
        self.0.with_label_values(&[handler, status.as_str(), &method.to_lowercase()]).inc();
    }

    /// On all of the node's addresses.
    pub(super) async fn serve(&self, port: u16) -> Result<()> {
        let registry = Registry::new();
        registry.register(Box::new(self.0.clone()))?;
        let any: [SocketAddr; 2] =
            [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
        let listener = TcpListener::bind(&any[..]).await;
        let listener = listener.with_context(|| format!("cannot listen on metricsPort {port}"))?;
        tokio::spawn(ferrule_http::serve(listener, move |path| match path {
            "/metrics" => scrape(&registry),
            _ => Reply::text(StatusCode::NOT_FOUND, ""),
        }));
        Ok(())
    }
}
