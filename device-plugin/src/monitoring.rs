//! What `--listen` serves: the probes and the metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use ferrule_http::{Reply, StatusCode};
use tokio::net::TcpListener;

use crate::metrics::{MEDIA_TYPE, Metrics};

pub(crate) async fn listen(address: SocketAddr, metrics: Metrics) -> Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let metrics = Arc::new(metrics);
    tokio::spawn(ferrule_http::serve_async(listener, move |path| {
        respond(metrics.clone(), path.to_owned())
    }));
    Ok(())
}

async fn respond(metrics: Arc<Metrics>, path: String) -> Reply {
    let probe = |outcome| match outcome {
        Ok(()) => Reply::text(StatusCode::OK, "ok\n"),
        Err(reason) => Reply::text(StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    };
    match &*path {
        "/healthz" => probe(metrics.status.borrow().health()),
        "/readyz" => probe(metrics.status.borrow().readiness()),
        "/metrics" => match metrics.scrape().await {
            Ok(text) => Reply::text(StatusCode::OK, text).with_content_type(MEDIA_TYPE),
            Err(error) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        },
        _ => Reply::text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n"),
    }
}
