//! Running one delegate: its ADD, CHECK or DEL, and the files that each of those keeps.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ferrule_cni::log::Log;
use ferrule_cni::{AddResult, Args, Attachment, Call, Code, Error, Verb, files};
use ferrule_json::Object;
use ferrule_pci::device_info::DeviceInfo;
use tokio::sync::Notify;

use crate::delegate::Delegate;
use crate::error::{Result, invalid};
use crate::plan::Step;
use crate::selection::Selection;
use crate::state::{Record, Store};

/// How many DELs a delegate gets if its own ADD did not succeed.
const MAX_FAILED_UNDOS: u8 = 3;
/// For one that may hold an address. At the installer's pace this is about an hour.
const MAX_DOUBTFUL_UNDOS: u8 = 60;

/// What a sandbox's delegates are run with.
#[derive(Clone)]
pub(crate) struct Runner<'a> {
    pub(crate) store: &'a Store,
    pub(crate) log: &'a Log,
    pub(crate) netns: Option<PathBuf>,
    pub(crate) args: Args,
    pub(crate) path: Vec<PathBuf>,
    pub(crate) timeout: Duration,
    /// For a delegate whose own were not recorded.
    pub(crate) capabilities: Object,
}

/// How one delegate's ADD went.
pub(crate) struct Attempt {
    /// As the record is to have it.
    pub(crate) delegate: Delegate,
    /// What its plugins said of their configs.
    pub(crate) warnings: Vec<String>,
    pub(crate) result: Result<AddResult>,
}

impl<'a> Runner<'a> {
    /// For when no runtime says what the sandbox is. Plugins are looked for where ADD found them,
    /// then in `path`.
    pub(crate) fn from_record(
        record: &Record,
        store: &'a Store,
        log: &'a Log,
        path: &[PathBuf],
        timeout: Duration,
    ) -> Self {
        Self {
            store,
            log,
            netns: record.live_netns().map(Into::into),
            args: record.sandbox.args.clone(),
            path: [&record.sandbox.path, path].concat(),
            timeout,
            capabilities: Object::new(),
        }
    }

    /// Runs ADD and caches its result. `waiting` is notified if the plugin only waits from then on.
    pub(crate) async fn attach(
        &self,
        record: &Record,
        step: &Step,
        waiting: Option<&Notify>,
    ) -> Attempt {
        let Step { delegate, selection, .. } = step;
        if let Err(error) = copy_device_info(step) {
            self.log.warning(format_args!("{delegate}: {error}"));
        }
        let mut warnings = Vec::new();
        let add = async |call: &Call<'_>, capabilities: &Object| {
            delegate.network.add_overlapping(call, capabilities, &mut warnings, waiting).await
        };
        let run =
            async { self.with_requests(selection)?.run(Verb::Add, record, delegate, add).await };
        let added = run.await;
        let (add_failed, failed_undos) = (added.is_err(), added.is_err().then_some(0));
        let result = added
            .map_err(|error| {
                selection.missing_ips(&delegate.network).into_iter().fold(error, Error::and)
            })
            .and_then(|result| self.store.results.save(record, delegate, &result).map(|()| result));
        Attempt {
            delegate: Delegate { add_failed, failed_undos, ..delegate.clone() },
            warnings,
            result,
        }
    }

    /// Runs CHECK against the cached result.
    pub(crate) async fn check(&self, record: &Record, delegate: &Delegate) -> Result<()> {
        let check = async |call: &Call<'_>, capabilities: &Object| match self
            .store
            .result(&record.container_id, delegate)
        {
            Some(added) => delegate.network.check(call, capabilities, Some(&added)).await,
            None => Err(Error::new(Code::UNKNOWN_CONTAINER, "no result of its ADD is cached")),
        };
        self.run(Verb::Check, record, delegate, check).await
    }

    /// Runs DEL and removes the delegate's files. A failure is counted in `delegate`.
    pub(crate) async fn detach(&self, record: &Record, delegate: &mut Delegate) -> Result<()> {
        let added = self.store.result(&record.container_id, delegate);
        let del = async |call: &Call<'_>, capabilities: &Object| {
            delegate.network.del(call, capabilities, added.as_ref()).await
        };
        if let Err(error) = self.run(Verb::Del, record, delegate, del).await {
            if !gives_up_after(delegate, &error) {
                return Err(error);
            }
            self.log.warning(format_args!(
                "{delegate} is not known to have attached, so DEL is not tried again: {error}"
            ));
        }
        self.forget(record, delegate)
    }

    /// Removes the delegate's files, and runs nothing.
    pub(crate) fn forget(&self, record: &Record, delegate: &Delegate) -> Result<()> {
        delegate.device_info_file().map_or(Ok(()), files::remove)?;
        files::remove(&self.store.results.path(&record.container_id, delegate))
    }

    /// Older plugins take a MAC and addresses only from `CNI_ARGS`.
    fn with_requests(&self, selection: &Selection) -> Result<Self> {
        let mut runner = self.clone();
        if let Some(mac) = selection.mac {
            runner.args.set("MAC", &mac.to_string()).map_err(invalid)?;
        }
        if !selection.ips().is_empty() {
            let ips: Vec<_> = selection.ips().iter().map(ToString::to_string).collect();
            runner.args.set("IP", &ips.join(",")).map_err(invalid)?;
        }
        Ok(runner)
    }

    /// Gives `plugins` the delegate's call and capabilities, and logs how long they took.
    async fn run<T>(
        &self,
        verb: Verb,
        record: &Record,
        delegate: &Delegate,
        plugins: impl AsyncFnOnce(&Call<'_>, &Object) -> Result<T>,
    ) -> Result<T> {
        let (container_id, ifname) = (record.container_id.clone(), delegate.ifname.clone());
        let attachment = Attachment { container_id, ifname, netns: self.netns.clone() };
        let call = Call {
            attachment: Some(&attachment),
            args: &self.args,
            path: &self.path,
            timeout: self.timeout,
        };
        let capabilities = delegate.capabilities.as_ref().unwrap_or(&self.capabilities);
        self.log.debug(format_args!("{verb} {delegate} starts, with CNI_ARGS {}", self.args));
        let start = Instant::now();
        let outcome = plugins(&call, capabilities).await;
        let word = if outcome.is_ok() { "took" } else { "failed after" };
        let millis = start.elapsed().as_secs_f64() * 1e3;
        self.log.info(format_args!("{verb} {delegate} {word} {millis:.1} ms"));
        outcome
    }
}

/// Gives the attachment its own copy of the device plugin's file, which its plugins may amend.
fn copy_device_info(step: &Step) -> Result<(), ferrule_pci::Error> {
    if let (Some(original), Some(copy)) = (&step.device_info, step.delegate.device_info_file())
        && let Some(info) = DeviceInfo::read(original)?
    {
        info.write(copy)?;
    }
    Ok(())
}

/// Counts a failed DEL, and says whether it was the last.
///
/// A config that fails ADD often fails DEL for the same reason. The record keeps that config,
/// so mending the network would not help, and each try to start the pod would leave one more record.
/// A delegate whose ADD succeeded holds something, and is never given up.
fn gives_up_after(delegate: &mut Delegate, error: &Error) -> bool {
    let Some(failures) = &mut delegate.failed_undos else { return false };
    match error.code() {
        Code::TRY_AGAIN => false,
        // One plugin that refuses its input has done nothing. In a list, those before it have.
        Code::INCOMPATIBLE_VERSION | Code::DECODE | Code::INVALID_CONFIG
            if delegate.add_failed && delegate.network.plugins.len() == 1 =>
        {
            true
        }
        _ => {
            *failures = failures.saturating_add(1);
            *failures >= if delegate.add_failed { MAX_FAILED_UNDOS } else { MAX_DOUBTFUL_UNDOS }
        }
    }
}
