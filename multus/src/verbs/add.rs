//! ADD: plan, record, attach, publish.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ferrule_cni::{AddResult, Attachment, Code, Error, files};
use ferrule_link::{Netlink, Netns};

use super::context::Context;
use crate::error::{Result, bad_netns};
use crate::events::Events;
use crate::plan::{Step, plan};
use crate::pod::Pod;
use crate::publish::{announce, publish};
use crate::readiness::Indicator;
use crate::sequence::{attach_all, check_names_are_free};
use crate::state::{LOCK_TIMEOUT, Record, Sandbox};
use crate::{default_route, release};

/// Returns the cluster network's result, which is all that the runtime learns.
pub(super) async fn add(context: &Context<'_>, attachment: &Attachment) -> Result<AddResult> {
    let Context { request, config, store, log, .. } = context;
    let Some(netns) = attachment.netns.as_deref() else {
        return Err(Error::new(Code::INVALID_ENVIRONMENT, "CNI_NETNS is missing"));
    };
    config.check_credential()?;
    let links = Netns::open(netns).and_then(|netns| Netlink::open_in(&netns)).map_err(bad_netns)?;
    let _turn = store.turn(&attachment.container_id, LOCK_TIMEOUT).await?;
    // A sandbox's ID can come again, and the sweep must not take the new one for deleted.
    store.ended.clear(&attachment.container_id)?;
    let _keeps_gc_out = store.lock_for_add().await?;
    // An address that this pod needs may be among what others have left.
    context.sweep().await;
    if let Some(indicator) = Indicator::configured(config) {
        indicator.wait(config.readiness_timeout()).await?;
    }
    let pod = Pod::of_sandbox(config, &request.args).await?;

    let add = Add { context, attachment, netns, links, pod: pod.as_ref() };
    let mut events = Events::default();
    let outcome = add.run(&mut events).await;
    events.send(add.pod, log).await;
    outcome
}

/// One ADD, once it has its namespace and its pod.
struct Add<'a> {
    context: &'a Context<'a>,
    attachment: &'a Attachment,
    netns: &'a Path,
    /// Speaks to the kernel inside `netns`.
    links: Netlink,
    pod: Option<&'a Pod>,
}

impl Add<'_> {
    async fn run(&self, events: &mut Events) -> Result<AddResult> {
        let Context { config, store, .. } = self.context;
        let steps = plan(self.context.inputs(self.pod), self.attachment, events).await?;
        // The first step is the cluster network.
        if let Some(indicator) = Indicator::of_flannel(&steps[0].delegate.network) {
            indicator.wait(config.readiness_timeout()).await?;
        }

        // The record comes before the first change, so that DEL can undo an ADD that is killed.
        let planned = self.new_record(&steps)?;
        let older = store.load(&planned.container_id, &self.attachment.ifname)?;
        check_names_are_free(
            &self.links,
            older.iter().chain([&planned]).flat_map(|it| &it.delegates),
        )?;
        // An older record of the sandbox is undone, not overwritten.
        if let Some(older) = older {
            self.context.release(older).await.map_err(|error| error.context("an earlier ADD"))?;
        }
        let file = store.save(&planned)?;

        // A failure from here on undoes the delegates that have run, and no others.
        let mut attached = Record { delegates: Vec::new(), ..planned };
        match self.carry_out(&steps, file, &mut attached, events).await {
            Ok(result) => Ok(result),
            Err(error) => Err(self.undo(attached, error).await),
        }
    }

    fn new_record(&self, steps: &[Step]) -> Result<Record> {
        let sandbox = Sandbox {
            owner: self.context.request.name.clone(),
            netns: Some(self.netns.to_owned()),
            netns_inode: Some(self.netns.metadata().map_err(bad_netns)?.ino()),
            boot_id: Some(files::boot_id()?),
            args: self.context.args.clone(),
            path: self.context.path.clone(),
        };
        let delegates = steps.iter().map(|step| step.delegate.clone()).collect();
        Ok(Record::new(&self.attachment.container_id, sandbox, delegates))
    }

    /// All that changes the pod or the cluster. Each delegate that runs is added to `attached`.
    async fn carry_out(
        &self,
        steps: &[Step],
        record_file: PathBuf,
        attached: &mut Record,
        events: &mut Events,
    ) -> Result<AddResult> {
        // The record must be on disk when ADD returns, and the delegates need not wait for that.
        let synced = tokio::task::spawn_blocking(move || files::sync(&record_file));
        let mut results = self.attach_and_route(steps, attached, events).await?;
        let (pod, log) = (self.pod, &self.context.log);
        publish(pod, steps, &results, &self.links, log).await?;
        synced.await.map_err(|error| Error::new(Code::INTERNAL, error))??;
        // Nothing can fail after this, so no event tells of an interface that was taken back.
        announce(steps, &results, events);
        Ok(results.swap_remove(0))
    }

    /// Runs each delegate in turn, and then moves the default routes. Returns a result for each.
    async fn attach_and_route(
        &self,
        steps: &[Step],
        attached: &mut Record,
        events: &mut Events,
    ) -> Result<Vec<AddResult>> {
        let runner = self.context.runner(self.attachment);
        let mut results = attach_all(&runner, attached, steps, events).await?;
        if default_route::apply(&self.links, steps, &mut results)? {
            // CHECK compares the pod's routes with the cached results.
            for (step, result) in steps.iter().zip(&results) {
                self.context.store.results.save(attached, &step.delegate, result)?;
            }
        }
        Ok(results)
    }

    /// Returns `cause`, and with it whatever could not be undone.
    async fn undo(&self, attached: Record, cause: Error) -> Error {
        match release::undo(&self.context.runner(self.attachment), attached, None).await {
            Ok(()) => cause,
            Err(further) => cause.and(further),
        }
    }
}
