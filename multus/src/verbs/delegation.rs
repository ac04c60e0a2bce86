//! `/delegate` of Go's daemon: a controller has one network of a running pod plugged or unplugged.
//! That controller writes `network-status` itself.

use ferrule_cni::{
    AddResult, Attachment, Code, Error, Network, Plugin, Request, ValidAttachment, Verb,
};
use serde_json::{Value, json};

use super::context::{Context, serve};
use super::running::Running;
use crate::delegate::Delegate;
use crate::error::{Result, invalid};
use crate::events::Events;
use crate::plan::{Inputs, Step, is_removable, plug};
use crate::pod::Pod;
use crate::publish::announce;
use crate::selection::{NETWORKS_ANNOTATION, Selection, parse_networks};
use crate::state::Record;

/// A plugin whose config is that of one network. It keeps the sandbox's record in step.
#[derive(Debug)]
pub struct Delegation {
    multus: Request,
    attributes: Value,
}

impl Delegation {
    /// `multus` has the node's multus config. `attributes` may have `ips`, `mac` and `cni-args`.
    pub fn new(multus: Request, attributes: Value) -> Self {
        Self { multus, attributes }
    }

    async fn serve<T>(
        &self,
        verb: Verb,
        request: &Request,
        run: impl AsyncFnOnce(&Context<'_>, Network) -> Result<T>,
    ) -> Result<T> {
        let multus = Request { args: request.args.clone(), ..self.multus.clone() };
        let run =
            async |context: &Context<'_>| run(context, Network::from_json(&request.config)?).await;
        serve(verb, &multus, run).await
    }

    async fn plug(
        &self,
        context: &Context<'_>,
        network: Network,
        attachment: &Attachment,
    ) -> Result<AddResult> {
        let mut sandbox = hold(context, attachment).await?.ok_or_else(unknown)?;
        let pod = Pod::of_sandbox(&context.config, &context.request.args).await?;
        let entry = entry_for(pod.as_ref(), attachment);
        if let Some(earlier) = find(&sandbox.record, &network, entry.as_ref(), attachment) {
            // The controller asks again if it could not write the status.
            match context.store.result(&attachment.container_id, earlier) {
                Some(result) if earlier.is_attached() => return Ok(result),
                _ if is_removable(
                    context.inputs(pod.as_ref()),
                    &sandbox.record.delegates,
                    earlier,
                ) =>
                {
                    sandbox.unplug(std::slice::from_ref(&attachment.ifname)).await?
                }
                _ => {}
            }
        }
        let mut events = Events::default();
        let plug = async {
            let inputs = context.inputs(pod.as_ref());
            let steps =
                self.plan(inputs, &sandbox.record, network, entry, attachment, &mut events).await?;
            let mut results = sandbox.plug(&steps, &mut events).await?;
            announce(&steps, &results, &mut events);
            Ok(results.swap_remove(0))
        };
        let outcome = plug.await;
        events.send(pod.as_ref(), &context.log).await;
        outcome
    }

    /// A config does not say which namespace it is from. So if the annotation has an entry for the
    /// interface, that entry's definition is read anew and run, with its device.
    async fn plan(
        &self,
        inputs: Inputs<'_>,
        record: &Record,
        network: Network,
        entry: Option<Selection>,
        Attachment { ifname, .. }: &Attachment,
        events: &mut Events,
    ) -> Result<Vec<Step>> {
        let Some(entry) = entry else {
            let mut requests = self.requests()?;
            requests.interface = Some(ifname.clone());
            return plug::given(inputs, record, network, requests, events).await;
        };
        let steps = plug::selected(inputs, record, &[entry], events).await?;
        match steps.iter().find(|step| step.delegate.network.name != network.name) {
            None => Ok(steps),
            Some(Step { delegate, .. }) => Err(Error::new(
                Code::TRY_AGAIN,
                format_args!("the pod's annotation now names {delegate}, which has another config"),
            )),
        }
    }

    /// By the annotation's parser, which has the limits for a tenant's text.
    fn requests(&self) -> Result<Selection> {
        let [ips, mac, args] = ["ips", "mac", "cni-args"].map(|key| &self.attributes[key]);
        let entry = json!([{"name": "network", "ips": ips, "mac": mac, "cni-args": args}]);
        let parsed = parse_networks(&entry.to_string(), "default");
        let mut requests = parsed.map_err(|error| error.context("interfaceAttributes"))?.remove(0);
        requests.name.clear();
        Ok(requests)
    }
}

impl Plugin for Delegation {
    const ABOUT: &str = "multus (Ferrule): changes one network of a running pod";

    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult> {
        self.serve(Verb::Add, request, async |context, network| {
            self.plug(context, network, attachment).await
        })
        .await
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<()> {
        self.serve(Verb::Del, request, async |context, network| {
            unplug(context, &network, attachment).await
        })
        .await
    }

    async fn check(&self, request: &Request, attachment: &Attachment) -> Result<()> {
        let check = async |context: &Context<'_>, network| {
            let sandbox = hold(context, attachment).await?.ok_or_else(unknown)?;
            let missing = || Error::new(Code::UNKNOWN_CONTAINER, "the pod has no such network");
            let delegate = find(&sandbox.record, &network, None, attachment).ok_or_else(missing)?;
            sandbox.runner.check(&sandbox.record, delegate).await
        };
        self.serve(Verb::Check, request, check).await
    }

    async fn gc(&self, _: &Request, _: &[ValidAttachment]) -> Result<()> {
        Err(Error::new(Code::INVALID_ENVIRONMENT, "GC is for all networks; send it to /cni"))
    }

    async fn status(&self, request: &Request) -> Result<()> {
        self.serve(Verb::Status, request, async |context, network| {
            network.status(&context.network_call()).await
        })
        .await
    }
}

async fn unplug(context: &Context<'_>, network: &Network, attachment: &Attachment) -> Result<()> {
    let Some(mut sandbox) = hold(context, attachment).await? else {
        return Ok(());
    };
    let pod = Pod::of_sandbox(&context.config, &context.request.args).await?;
    let delegate = match entry_for(pod.as_ref(), attachment) {
        // Its definition may have changed since.
        None => sandbox.record.delegates.iter().find(|it| it.ifname == attachment.ifname),
        // The controller takes back its own ADD, even one that found the interface taken.
        Some(entry) => find(&sandbox.record, network, Some(&entry), attachment),
    };
    let Some(delegate) = delegate else { return Ok(()) };
    // The controller would remove whatever the annotation does not name.
    if !is_removable(context.inputs(pod.as_ref()), &sandbox.record.delegates, delegate) {
        return Err(invalid(format_args!(
            "{delegate} comes from multus's config or a claim, and stays"
        )));
    }
    sandbox.unplug(std::slice::from_ref(&attachment.ifname)).await
}

/// The entry of the pod's annotation that names the interface.
fn entry_for(pod: Option<&Pod>, Attachment { ifname, .. }: &Attachment) -> Option<Selection> {
    let pod = &pod?.object;
    let all = parse_networks(pod.annotation(NETWORKS_ANNOTATION)?, pod.namespace()).ok()?;
    all.into_iter().find(|entry| entry.interface.as_ref() == Some(ifname))
}

/// The delegate on the interface, if it is of this network. Many definitions share a config's name.
fn find<'a>(
    record: &'a Record,
    network: &Network,
    entry: Option<&Selection>,
    attachment: &Attachment,
) -> Option<&'a Delegate> {
    let delegate = record.delegates.iter().find(|it| it.ifname == attachment.ifname)?;
    let fits =
        delegate.network.name == network.name && entry.is_none_or(|entry| delegate.is_of(entry));
    fits.then_some(delegate)
}

async fn hold<'a>(
    context: &'a Context<'_>,
    attachment: &Attachment,
) -> Result<Option<Running<'a>>> {
    Running::hold(context, &attachment.container_id, attachment.netns.as_deref()).await
}

fn unknown() -> Error {
    Error::new(Code::UNKNOWN_CONTAINER, "the sandbox has ended, or multus has not attached it")
}
