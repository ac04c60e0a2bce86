//! The one way back: undoing a record.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ferrule_cni::log::Log;
use ferrule_cni::{Args, Attachment, Call, Code, Error, Verb, files};
use ferrule_json::Object;

use super::{DIR_MODE, Record, Store};
use crate::config::Config;
use crate::{Delegate, Result};

/// How many DELs a delegate gets if its own ADD did not succeed.
const MAX_FAILED_UNDOS: u8 = 3;

/// What a sandbox's delegates are run with.
pub(crate) struct Runner<'a> {
    pub(crate) netns: Option<PathBuf>,
    pub(crate) args: Args,
    pub(crate) path: &'a [PathBuf],
    pub(crate) timeout: Duration,
    /// For a delegate whose own were not recorded.
    pub(crate) capabilities: Object,
    pub(crate) log: &'a Log,
}

impl<'a> Runner<'a> {
    /// For when no runtime says what the sandbox is.
    fn from_record(record: &Record, path: &'a [PathBuf], timeout: Duration, log: &'a Log) -> Self {
        let (netns, args) = (record.live_netns().map(Into::into), record.sandbox.args.clone());
        Self { netns, args, path, timeout, capabilities: Object::new(), log }
    }

    /// Runs `verb` on one delegate through `run`, and logs how long it took.
    pub(crate) async fn run<T>(
        &self,
        verb: Verb,
        record: &Record,
        delegate: &Delegate,
        run: impl AsyncFnOnce(&Call<'_>, &Object) -> Result<T>,
    ) -> Result<T> {
        let (container_id, ifname) = (record.container_id.clone(), delegate.ifname.clone());
        let attachment = Attachment { container_id, ifname, netns: self.netns.clone() };
        let call = Call {
            attachment: Some(&attachment),
            args: &self.args,
            path: self.path,
            timeout: self.timeout,
        };
        self.log.debug(format_args!("{verb} {delegate} starts, with CNI_ARGS {}", self.args));
        let start = Instant::now();
        let outcome =
            run(&call, delegate.capabilities.as_ref().unwrap_or(&self.capabilities)).await;
        let word = if outcome.is_ok() { "took" } else { "failed after" };
        self.log.info(format_args!(
            "{verb} {delegate} {word} {:.1} ms",
            start.elapsed().as_secs_f64() * 1e3
        ));
        outcome
    }
}

impl Store {
    /// Undoes a record as DEL would. Plugins are looked for where ADD found them, then in `path`.
    ///
    /// The caller must know that the sandbox is dead.
    pub async fn release(&self, record: Record, path: &[PathBuf]) -> Result<()> {
        self.release_dead(record, path, Config::DELEGATE_TIMEOUT, &Log::off()).await
    }

    /// Undoes all of a live sandbox's attachments but the one on `ifname`, and then forgets that one.
    /// This hands the pod over to the cluster network's own plugin, when multus leaves the node.
    pub async fn release_except(
        &self,
        record: Record,
        ifname: &str,
        path: &[PathBuf],
    ) -> Result<()> {
        let (path, log) = ([&record.sandbox.path, path].concat(), Log::off());
        let runner = Runner::from_record(&record, &path, Config::DELEGATE_TIMEOUT, &log);
        self.undo_except(record, Some(ifname), &runner).await
    }

    pub(crate) async fn release_dead(
        &self,
        record: Record,
        path: &[PathBuf],
        timeout: Duration,
        log: &Log,
    ) -> Result<()> {
        let path = [&record.sandbox.path, path].concat();
        let runner = Runner::from_record(&record, &path, timeout, log);
        self.undo(record, &runner).await
    }

    /// Runs DEL on every delegate, last first. Those that fail stay in the record for the next try.
    pub(crate) async fn undo(&self, record: Record, runner: &Runner<'_>) -> Result<()> {
        self.undo_except(record, None, runner).await
    }

    async fn undo_except(
        &self,
        mut record: Record,
        spared: Option<&str>,
        runner: &Runner<'_>,
    ) -> Result<()> {
        let mut errors = Vec::new();
        let mut remaining = Vec::new();
        for mut delegate in std::mem::take(&mut record.delegates).into_iter().rev() {
            if Some(delegate.ifname.as_str()) != spared {
                let Err(error) = self.detach(&record, &mut delegate, runner).await else {
                    continue;
                };
                errors
                    .push(error.context(format_args!("error removing container from {delegate}")));
            }
            remaining.insert(0, delegate);
        }
        if errors.is_empty() {
            remaining.iter().try_for_each(|spared| self.forget(&record, spared))?;
            return self.remove(&record.container_id);
        }
        record.delegates = remaining;
        let saved =
            files::create_dir(&self.dir, DIR_MODE).and_then(|()| files::sync(&self.save(&record)?));
        Error::all(errors.into_iter().chain(saved.err()))
    }

    async fn detach(
        &self,
        record: &Record,
        delegate: &mut Delegate,
        runner: &Runner<'_>,
    ) -> Result<()> {
        let added = self.result(&record.container_id, delegate);
        let del = async |call: &Call<'_>, capabilities: &Object| {
            delegate.network.del(call, capabilities, added.as_ref()).await
        };
        if let Err(error) = runner.run(Verb::Del, record, delegate, del).await {
            if !delegate.gives_up_after(&error) {
                return Err(error);
            }
            runner.log.warning(format_args!(
                "{delegate} never attached, so DEL is not tried again: {error}"
            ));
        }
        self.forget(record, delegate)
    }

    fn forget(&self, record: &Record, delegate: &Delegate) -> Result<()> {
        delegate.device_info_file().map_or(Ok(()), files::remove)?;
        files::remove(&self.result_path(&record.container_id, delegate))
    }
}

impl Delegate {
    /// Counts a failed DEL, and says whether it was the last.
    ///
    /// A config that fails ADD often fails DEL for the same reason. The record keeps that config,
    /// so mending the network would not help, and the pod could neither start nor be deleted.
    /// A delegate whose ADD succeeded holds something, and is never given up.
    fn gives_up_after(&mut self, error: &Error) -> bool {
        let Some(failures) = &mut self.failed_undos else { return false };
        match error.code() {
            Code::TRY_AGAIN => false,
            // One plugin that refuses its input has done nothing. In a list, those before it have.
            Code::INCOMPATIBLE_VERSION | Code::DECODE | Code::INVALID_CONFIG
                if self.network.plugins.len() == 1 =>
            {
                true
            }
            _ => {
                *failures = failures.saturating_add(1);
                *failures >= MAX_FAILED_UNDOS
            }
        }
    }
}
