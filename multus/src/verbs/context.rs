//! What every verb needs: the config, the store and the log.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use ferrule_cni::log::{Level, Log};
use ferrule_cni::{Args, Attachment, Call, Code, Error, Request};

use crate::attach::Runner;
use crate::config::Config;
use crate::error::Result;
use crate::plan::{self, Inputs, Wanted};
use crate::pod::Pod;
use crate::release::Budget;
use crate::state::{Record, Store};
use crate::sweep::sweep;
use crate::{pod, release};

/// How long one pod's call spends on what other pods have left.
const SWEEP_TIME: Duration = Duration::from_secs(3);

/// One call, with its config read.
pub(super) struct Context<'a> {
    pub(super) request: &'a Request,
    pub(super) config: Config,
    /// Where delegates are looked for.
    pub(super) path: Vec<PathBuf>,
    /// The delegates' `CNI_ARGS`.
    pub(super) args: Args,
    pub(super) store: Store,
    pub(super) log: Log,
}

impl<'a> Context<'a> {
    /// Each line of the log starts with `subject`.
    fn new(request: &'a Request, subject: &str) -> Result<Self> {
        let (config, misspelt) = Config::read_with_misspelt(&request.config)
            .map_err(|error| error.context("multus config"))?;
        let log = open_log(&config, subject);
        misspelt.iter().for_each(|key| log.warning(format_args!("multus config: {key}")));

        let mut args = request.args.clone();
        // Or a plugin in Go refuses the pairs that are meant for another.
        args.set("IgnoreUnknown", "true").map_err(|error| Error::new(Code::INTERNAL, error))?;
        let (path, store) = (config.plugin_path(&request.path), Store::of(&config));
        Ok(Self { request, config, path, args, store, log })
    }

    /// For the sandbox that the runtime names.
    pub(super) fn runner(&self, attachment: &Attachment) -> Runner<'_> {
        Runner {
            store: &self.store,
            log: &self.log,
            netns: attachment.netns.clone(),
            args: self.args.clone(),
            path: self.path.clone(),
            timeout: self.config.delegate_timeout(),
            capabilities: self.config.runtime_config.clone(),
        }
    }

    /// For a plan that is about `pod`.
    pub(super) fn inputs<'b>(&'b self, pod: Option<&'b Pod>) -> Inputs<'b> {
        let Self { request, config, path, .. } = self;
        let (pod, api) = pod.map(|pod| (&pod.object, &pod.api)).unzip();
        Inputs { request, config, path, pod, api }
    }

    /// For a sandbox of which only its record tells.
    pub(super) fn runner_of(&self, record: &Record) -> Runner<'_> {
        let Self { store, log, path, config, .. } = self;
        Runner::from_record(record, store, log, path, config.delegate_timeout())
    }

    /// For GC and STATUS, which are about a network and no sandbox.
    pub(super) fn network_call(&self) -> Call<'_> {
        Call {
            attachment: None,
            args: &self.request.args,
            path: &self.path,
            timeout: self.config.delegate_timeout(),
        }
    }

    /// Undoes a dead sandbox, of which only its record tells.
    pub(super) async fn release(&self, record: Record) -> Result<()> {
        release::undo(&self.runner_of(&record), record, None).await
    }

    /// Gives what other sandboxes' DELs have left a short try. No failure there fails this call.
    pub(super) async fn sweep(&self) {
        let Self { store, log, path, .. } = self;
        for (sandbox, outcome) in sweep(store, log, path, Some(Budget::new(SWEEP_TIME))).await {
            match outcome {
                Ok(()) => log.info(format_args!("finished the DEL of sandbox {sandbox}")),
                Err(error) => log.warning(format_args!("sandbox {sandbox}: {error}")),
            }
        }
    }

    /// The networks that every pod gets. The API server is asked, for up to `timeout`, only if
    /// `clusterNetwork` is a name.
    pub(super) async fn common_networks(&self, timeout: Duration) -> Result<Vec<Wanted>> {
        let Self { request, config, path, .. } = self;
        let api = pod::api(config, timeout);
        plan::common_networks(Inputs { request, config, path, pod: None, api: api.as_ref() }).await
    }
}

/// The boundary: an error gets the pod's name, and is logged, here and nowhere else.
pub(super) async fn serve<T>(
    verb: impl Display,
    request: &Request,
    run: impl AsyncFnOnce(&Context<'_>) -> Result<T>,
) -> Result<T> {
    let subject = match (request.args.get("K8S_POD_NAMESPACE"), request.args.get("K8S_POD_NAME")) {
        (Some(namespace), Some(name)) => format!("pod {namespace}/{name}"),
        _ => "multus".to_owned(),
    };
    let context = Context::new(request, &subject)?;
    run(&context).await.map_err(|error| {
        context.log.error(format_args!("{verb} failed: {error}"));
        error.context(subject)
    })
}

fn open_log(config: &Config, subject: &str) -> Log {
    let level = config.log_level.as_deref().map(|name| Level::from_name(name).ok_or(name));
    let file = config.log_file.as_deref();
    let stderr = config.log_to_stderr.unwrap_or(true);
    let log = Log::new(level.and_then(Result::ok).unwrap_or(Level::Warning), subject, file, stderr)
        .with_rotation(config.log_options);
    if let Some(Err(name)) = level {
        log.warning(format_args!(
            "unknown logLevel {name:?}; use debug, verbose, warning, error or panic"
        ));
    }
    log
}
