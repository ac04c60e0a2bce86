//! Running jobs, a few at a time, since their plugins count against the agent's memory limit.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use ferrule_cni::{Code, Error};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::job::{Job, Outcome};
use crate::node::child::Launcher;

const AT_ONCE: u32 = 4;

pub(super) struct Jobs {
    launcher: Launcher,
    slots: Semaphore,
    is_draining: AtomicBool,
}

impl Jobs {
    pub(super) fn new(launcher: Launcher) -> Self {
        Self { launcher, slots: Semaphore::new(AT_ONCE as usize), is_draining: false.into() }
    }

    /// If the future is dropped the job is killed, as a runtime kills a plugin.
    pub(super) async fn run(&self, job: Job) -> Outcome {
        let failed = |cause| json!(Error::new(Code::TRY_AGAIN, format_args!("{cause:#}")));
        self.run_child(job).await.unwrap_or_else(|cause| Err(failed(cause)))
    }

    async fn run_child(&self, job: Job) -> Result<Outcome> {
        // Text is smaller than a tree, and many may wait.
        let input = serde_json::to_vec(&{ job })?;
        let _slot = self.slots.acquire().await?;
        let mut command = self.launcher.command("job");
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.context("the agent cannot start a job")?;
        child.stdin.take().context("the job has no input")?.write_all(&input).await?;
        let output = child.wait_with_output().await?;
        let outcome = serde_json::from_slice(&output.stdout);
        outcome.with_context(|| format!("the agent's job ended with {}", output.status))
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Waits for the jobs that run or wait now. No later one starts.
    pub(super) async fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
        if let Ok(all) = self.slots.acquire_many(AT_ONCE).await {
            all.forget();
        }
    }
}
