//! The CNI verbs.

mod add;
mod check;
mod del;
mod gc;

use std::path::PathBuf;
use std::time::Duration;

use ferrule_cni::log::Log;
use ferrule_cni::{
    AddResult, Args, Attachment, Call, Code, Error, Plugin, Request, ValidAttachment, Verb,
};

use crate::api::Api;
use crate::config::Config;
use crate::plan::{Planner, Wanted};
use crate::state::Runner;
use crate::{Result, Store, rotation};

/// The plugin.
#[derive(Debug, Clone, Copy)]
pub struct Multus;

impl Plugin for Multus {
    const ABOUT: &str = concat!(
        "multus (Ferrule) ",
        env!("CARGO_PKG_VERSION"),
        ": attaches a pod to several networks"
    );

    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult> {
        serve(Verb::Add, request, async |call| add::add(call, attachment).await).await
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<()> {
        serve(Verb::Del, request, async |call| del::del(call, attachment).await).await
    }

    async fn check(&self, request: &Request, attachment: &Attachment) -> Result<()> {
        serve(Verb::Check, request, async |call| check::check(call, attachment).await).await
    }

    async fn gc(&self, request: &Request, valid: &[ValidAttachment]) -> Result<()> {
        serve(Verb::Gc, request, async |call| gc::gc(call, valid).await).await
    }

    async fn status(&self, request: &Request) -> Result<()> {
        serve(Verb::Status, request, check::status).await
    }
}

/// One call, with its config read.
pub(crate) struct Invocation<'a> {
    pub(crate) request: &'a Request,
    pub(crate) config: Config,
    /// Where delegates are looked for.
    pub(crate) path: Vec<PathBuf>,
    /// The delegates' `CNI_ARGS`.
    args: Args,
    store: Store,
    log: Log,
}

/// The boundary: an error gets the pod's name, and is logged, here and nowhere else.
async fn serve<T>(
    verb: Verb,
    request: &Request,
    run: impl AsyncFnOnce(&Invocation<'_>) -> Result<T>,
) -> Result<T> {
    let pod = request.args.get("K8S_POD_NAMESPACE").zip(request.args.get("K8S_POD_NAME"));
    let subject = pod
        .map_or_else(|| "multus".to_owned(), |(namespace, name)| format!("pod {namespace}/{name}"));
    let (config, misspelt) =
        Config::read(&request.config).map_err(|error| error.context("multus config"))?;
    let log = rotation::open(&config, &subject);
    misspelt.iter().for_each(|key| log.warning(format_args!("multus config: {key}")));

    let mut args = request.args.clone();
    // Or a plugin in Go refuses the pairs that are meant for another.
    args.set("IgnoreUnknown", "true").map_err(|error| Error::new(Code::INTERNAL, error))?;
    let call = Invocation {
        request,
        path: config.plugin_path(&request.path),
        args,
        store: config.store(),
        config,
        log,
    };
    run(&call).await.map_err(|error| {
        call.log.error(format_args!("{verb} failed: {error}"));
        error.context(subject)
    })
}

impl Invocation<'_> {
    fn runner(&self, attachment: &Attachment) -> Runner<'_> {
        Runner {
            netns: attachment.netns.clone(),
            args: self.args.clone(),
            path: &self.path,
            timeout: self.config.delegate_timeout(),
            capabilities: self.config.runtime_config.clone(),
            log: &self.log,
        }
    }

    /// For GC and STATUS, which are about a network and no sandbox.
    fn network_call(&self) -> Call<'_> {
        Call {
            attachment: None,
            args: &self.request.args,
            path: &self.path,
            timeout: self.config.delegate_timeout(),
        }
    }

    /// The networks that every pod gets. The API server is asked only for a `clusterNetwork` that is a name.
    async fn configured(&self, patience: Duration) -> Result<Vec<Wanted>> {
        let api = Api::new(&self.config);
        let api = api.as_ref().map(|api| (api, tokio::time::Instant::now() + patience));
        let all = Planner { call: self, pod: None, api }.configured().await?;
        all.iter().try_for_each(|wanted| wanted.check_runnable(&self.path))?;
        Ok(all)
    }
}
