//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

use crate::kubelet::Resource;
use crate::plan::PoolCounts;

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// Accepting fails while descriptors are short.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How late a scan may be. Making hundreds of VFs holds a driver's locks for minutes.
const SCAN_GRACE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Status {
    pub pools: BTreeMap<String, PoolStatus>,
    bad_pools: usize,
    scans: u64,
    reloads: u64,
    failed_reloads: u64,
    config_is_stale: bool,
    /// When the next scan will be overdue.
    overdue_at: Option<Instant>,
}

pub(crate) struct PoolStatus {
    pub counts: PoolCounts,
    /// None until the pool has had a device.
    pub served: Option<Arc<Resource>>,
}

impl PoolStatus {
    fn is_registered(&self) -> bool {
        self.served.as_ref().is_some_and(|resource| resource.is_watched())
    }

    fn counter(&self, counter: fn(&Resource) -> &AtomicU64) -> u64 {
        self.served.as_ref().map_or(0, |resource| counter(resource).load(Relaxed))
    }
}

impl Status {
    pub(crate) fn count_scan(
        &mut self,
        pools: BTreeMap<String, PoolStatus>,
        bad_pools: usize,
        period: Duration,
    ) {
        (self.pools, self.bad_pools) = (pools, bad_pools);
        self.scans += 1;
        self.overdue_at = Some(Instant::now() + period + SCAN_GRACE);
    }

    pub(crate) fn count_reload(&mut self, succeeded: bool) {
        *if succeeded { &mut self.reloads } else { &mut self.failed_reloads } += 1;
        self.config_is_stale = !succeeded;
    }

    /// Does not depend on the kubelet, since a restart of this process would not mend that.
    fn health(&self) -> Result<(), String> {
        match self.overdue_at {
            Some(at) if at < Instant::now() => {
                Err("no scan of the node has succeeded for minutes".into())
            }
            _ => Ok(()),
        }
    }

    fn readiness(&self) -> Result<(), String> {
        if self.scans == 0 {
            return Err("the first scan is not done".into());
        }
        let unregistered =
            self.pools.iter().filter(|(_, pool)| pool.served.is_some() && !pool.is_registered());
        match &unregistered.map(|(name, _)| name.as_str()).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            names => Err(format!("the kubelet is not watching {}", names.join(", "))),
        }
    }

    fn metrics(&self) -> String {
        // A resource's name has no character that a label would need to escape.
        let by_pool = |more: &str, value: fn(&PoolStatus) -> u64| -> Vec<_> {
            self.pools
                .iter()
                .map(|(name, pool)| (format!("{{resource=\"{name}\"{more}}}"), value(pool)))
                .collect()
        };
        let one = |labels: &str, value| vec![(labels.to_owned(), value)];
        let families = [
            (
                "devices",
                "Devices that the pool selects.",
                [
                    by_pool(",state=\"healthy\"", |pool| pool.counts.healthy),
                    by_pool(",state=\"unhealthy\"", |pool| pool.counts.unhealthy),
                    by_pool(",state=\"waiting\"", |pool| pool.counts.waiting),
                ]
                .concat(),
            ),
            (
                "registered",
                "Whether the kubelet is watching the pool.",
                by_pool("", |pool| pool.is_registered().into()),
            ),
            (
                "registrations_total",
                "Times that the kubelet began to watch the pool.",
                by_pool("", |pool| pool.counter(|resource| &resource.registrations)),
            ),
            (
                "allocations_total",
                "Containers that asked for the pool's devices.",
                [
                    by_pool(",result=\"ok\"", |pool| {
                        pool.counter(|resource| &resource.allocations)
                    }),
                    by_pool(",result=\"error\"", |pool| {
                        pool.counter(|resource| &resource.failed_allocations)
                    }),
                ]
                .concat(),
            ),
            (
                "config_reloads_total",
                "Changes to the config file.",
                [
                    one("{result=\"ok\"}", self.reloads),
                    one("{result=\"error\"}", self.failed_reloads),
                ]
                .concat(),
            ),
            (
                "config_stale",
                "Whether the file is bad and an earlier one is in force.",
                one("", self.config_is_stale.into()),
            ),
            (
                "config_bad_pools",
                "Pools in the config that are not valid.",
                one("", self.bad_pools as u64),
            ),
            ("scans_total", "Times that the node's devices were read.", one("", self.scans)),
        ];
        let family = |(name, help, samples): (&str, &str, Vec<(String, u64)>)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let samples =
                samples.iter().map(|(labels, value)| format!("sriovdp_{name}{labels} {value}\n"));
            format!(
                "# HELP sriovdp_{name} {help}\n# TYPE sriovdp_{name} {kind}\n{}",
                samples.collect::<String>()
            )
        };
        families.map(family).concat()
    }

    fn respond(&self, path: &str) -> Response<String> {
        let probe = |outcome| match outcome {
            Ok(()) => (StatusCode::OK, "ok\n".into()),
            Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        };
        let (code, body) = match path {
            "/healthz" => probe(self.health()),
            "/readyz" => probe(self.readiness()),
            "/metrics" => (StatusCode::OK, self.metrics()),
            _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".into()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = code;
        response.headers_mut().insert(
            CONTENT_TYPE,
            HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
        );
        response
    }
}

/// Listens, then answers in the background.
pub(crate) async fn serve(address: SocketAddr, status: watch::Receiver<Status>) -> Result<()> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let status = status.clone();
            let service = service_fn(move |request: Request<_>| {
                std::future::ready(Ok::<_, Infallible>(
                    status.borrow().respond(request.uri().path()),
                ))
            });
            let mut http = http1::Builder::new();
            http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
            let connection = http.serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move {
                let _ = tokio::time::timeout(REQUEST_DEADLINE, connection).await;
                drop(slot);
            });
        }
    });
    Ok(())
}
