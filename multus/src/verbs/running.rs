//! A sandbox that runs, held by one call that changes its networks.
//!
//! As in ADD, the record comes before each change. So the pod's DEL releases what is plugged, even
//! if the call is killed.

use std::fs::File;
use std::path::Path;

use ferrule_cni::liveness::Namespace;
use ferrule_cni::{AddResult, Code, ContainerId, Error, IfName, Turn};
use ferrule_link::{Netlink, Netns};

use super::context::Context;
use crate::attach::Runner;
use crate::error::{Result, bad_netns, invalid};
use crate::events::Events;
use crate::plan::Step;
use crate::release;
use crate::sequence::{attach_all, check_names_are_free};
use crate::state::{LOCK_TIMEOUT, Record};

pub(super) struct Running<'a> {
    pub(super) record: Record,
    pub(super) runner: Runner<'a>,
    /// Speaks to the kernel inside the sandbox.
    pub(super) links: Netlink,
    _locks: (Turn, File),
}

impl<'a> Running<'a> {
    /// None if the sandbox has ended, or if multus has not attached it. `netns` is the caller's word,
    /// for a record of Go's that does not tell.
    pub(super) async fn hold(
        context: &'a Context<'_>,
        container: &ContainerId,
        netns: Option<&Path>,
    ) -> Result<Option<Self>> {
        let Context { store, request, .. } = context;
        let _locks = (store.turn(container, LOCK_TIMEOUT).await?, store.lock_for_add().await?);
        let record = store.reload(container)?.filter(|_| !store.ended.has(container));
        let Some(record) = record else { return Ok(None) };
        if record.damaged {
            return Err(Error::new(Code::IO, "the sandbox's record is damaged; recreate the pod"));
        }
        let netns = match (record.evidence().namespace, record.live_netns().or(netns)) {
            (Namespace::Gone, _) => return Ok(None),
            (Namespace::Unknown, _) if record.sandbox.netns_inode.is_some() => return Ok(None),
            (_, Some(netns)) => netns.to_owned(),
            (_, None) => {
                return Err(invalid(
                    "Go's multus did not record the pod's network namespace; recreate the pod",
                ));
            }
        };
        // Isolation is judged by the pod that the caller names.
        if !record.is_of_pod(&request.args) {
            let message = format_args!("sandbox {container} is another pod's");
            return Err(Error::new(Code::UNKNOWN_CONTAINER, message));
        }
        let links = Netns::open(&netns).and_then(|it| Netlink::open_in(&it)).map_err(bad_netns)?;
        let runner = Runner { netns: Some(netns), ..context.runner_of(&record) };
        Ok(Some(Self { runner, record, links, _locks }))
    }

    /// Attaches all of these, or none.
    pub(super) async fn plug(
        &mut self,
        steps: &[Step],
        events: &mut Events,
    ) -> Result<Vec<AddResult>> {
        let new = || steps.iter().map(|step| &step.delegate);
        check_names_are_free(&self.links, new())?;
        let mut planned = self.record.clone();
        planned.delegates.extend(new().cloned());
        self.runner.store.save_synced(&planned)?;
        match attach_all(&self.runner, &mut self.record, steps, events).await {
            Ok(results) => Ok(results),
            Err(cause) => Err(self.take_back(steps, cause).await),
        }
    }

    /// Undoes a plug. Returns `cause`, and with it whatever could not be undone.
    pub(super) async fn take_back(&mut self, steps: &[Step], cause: Error) -> Error {
        let ifnames: Vec<_> = steps.iter().map(|step| step.delegate.ifname.clone()).collect();
        self.unplug(&ifnames).await.err().into_iter().fold(cause, Error::and)
    }

    /// Detaches each of these as it was attached, whatever has become of its definition.
    pub(super) async fn unplug(&mut self, ifnames: &[IfName]) -> Result<()> {
        if ifnames.is_empty() {
            return Ok(());
        }
        release::unplug(&self.runner, &mut self.record, ifnames).await
    }
}
