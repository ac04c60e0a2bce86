//! Counts the ADDs and DELs that `multus` and `sriov` report.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ferrule_cni::calls::{Ended, SOCKET};
use ferrule_cni::files;
use ferrule_cni::log::Log;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

use super::families::Families;

const MAX_MESSAGE: u64 = 1024;
/// A plugin sends its message as soon as it has connected.
const DEADLINE: Duration = Duration::from_secs(1);
const BUCKETS: [f64; 12] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0];

pub(super) struct Calls {
    counters: Counters,
    socket: Option<PathBuf>,
}

#[derive(Clone)]
struct Counters {
    calls: IntCounterVec,
    failures: IntCounterVec,
    durations: HistogramVec,
}

impl Calls {
    /// A socket that cannot be made costs only these metrics.
    pub(super) fn listen(dir: &Path, log: &Log) -> Result<Self> {
        let (counters, socket) = (Counters::new()?, dir.join(SOCKET));
        let bind = || {
            files::create_dir(dir, 0o755)?;
            files::remove(&socket)?;
            UnixListener::bind(&socket).with_context(|| socket.display().to_string())
        };
        let listener = bind()
            .inspect_err(|error| log.error(format_args!("cannot count CNI calls: {error:#}")));
        let serving = listener.map(|listener| tokio::spawn(counters.clone().serve(listener)));
        Ok(Self { counters, socket: serving.is_ok().then_some(socket) })
    }

    pub(super) fn add(&self, families: &Families) -> Result<()> {
        let Counters { calls, failures, durations } = self.counters.clone();
        families.register(calls)?;
        families.register(failures)?;
        families.register(durations)?;
        Ok(())
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        let _ = self.socket.as_deref().map(files::remove);
    }
}

impl Counters {
    fn new() -> Result<Self> {
        let counter =
            |name, last, help| IntCounterVec::new(Opts::new(name, help), &["plugin", "verb", last]);
        let durations = HistogramOpts::new(
            "ferrule_cni_call_duration_seconds",
            "How long calls of the CNI plugins took.",
        );
        let counters = Self {
            calls: counter("ferrule_cni_calls_total", "result", "Calls of the CNI plugins.")?,
            failures: counter(
                "ferrule_cni_failures_total",
                "code",
                "Calls that failed, by CNI code.",
            )?,
            durations: HistogramVec::new(durations.buckets(BUCKETS.into()), &["plugin", "verb"])?,
        };
        // A series that began at 1 would hide its first failure from `increase`.
        for (plugin, verb) in
            [("multus", "ADD"), ("multus", "DEL"), ("sriov", "ADD"), ("sriov", "DEL")]
        {
            for result in ["ok", "error"] {
                counters.calls.with_label_values(&[plugin, verb, result]);
            }
        }
        Ok(counters)
    }

    async fn serve(self, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(timeout(DEADLINE, self.count(stream)).await),
                Err(_) => sleep(DEADLINE).await,
            }
        }
    }

    async fn count(&self, stream: UnixStream) -> Result<()> {
        let mut message = Vec::new();
        stream.take(MAX_MESSAGE).read_to_end(&mut message).await?;
        let Ended { plugin, verb, code, seconds, .. } = &serde_json::from_slice(&message)?;
        let result = if code.is_some() { "error" } else { "ok" };
        self.calls.with_label_values(&[plugin, verb, result]).inc();
        self.durations.with_label_values(&[plugin, verb]).observe(*seconds);
        if let Some(code) = code {
            self.failures.with_label_values(&[plugin, verb, &code.0.to_string()]).inc();
        }
        Ok(())
    }
}
