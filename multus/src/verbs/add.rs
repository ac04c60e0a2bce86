//! ADD: plan, record, attach, publish.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ferrule_cni::{AddResult, Attachment, Call, Code, Error, Mac, Verb, files};
use ferrule_json::Object;
use ferrule_link::{Netlink, Netns};
use ferrule_pci::device_info::{self, DeviceInfo};

use super::Invocation;
use crate::api::{Api, Events, Pod};
use crate::network_status::{self, Attached, NETWORK_STATUS_ANNOTATION};
use crate::plan::{Planner, Step};
use crate::readiness::Indicator;
use crate::state::Sandbox;
use crate::{Delegate, Record, Result, default_route, invalid};

pub(super) async fn add(call: &Invocation<'_>, attachment: &Attachment) -> Result<AddResult> {
    let netns = attachment
        .netns
        .as_deref()
        .ok_or_else(|| Error::new(Code::INVALID_ENVIRONMENT, "CNI_NETNS is missing"))?;
    let links = Netns::open(netns).and_then(|netns| Netlink::open_in(&netns)).map_err(bad_netns)?;
    let _lock = call.store.lock_for_add().await?;
    if let Some(indicator) = Indicator::configured(&call.config) {
        indicator.wait(call.config.readiness_timeout(), Code::TRY_AGAIN).await?;
    }
    let api = Api::new(&call.config);
    let reads = api.as_ref().map(|api| (api, api.deadline()));
    let pod = match reads {
        Some((api, deadline)) => Some(Pod::of_sandbox(api, &call.request.args, deadline).await?),
        None => None,
    };
    let add = Add { call, attachment, netns, links, cluster: api.as_ref().zip(pod.as_ref()) };

    let mut events = Events::default();
    let outcome =
        match (Planner { call, pod: pod.as_ref(), api: reads }).plan(attachment, &mut events).await
        {
            Ok(steps) => add.carry_out(&steps, &mut events).await,
            Err(error) => Err(error),
        };
    // The warnings of a failed ADD. A successful one has sent its events.
    events.send(add.cluster, &call.log).await;
    outcome
}

struct Add<'a> {
    call: &'a Invocation<'a>,
    attachment: &'a Attachment,
    netns: &'a Path,
    links: Netlink,
    cluster: Option<(&'a Api, &'a Pod)>,
}

impl Add<'_> {
    async fn carry_out(&self, steps: &[Step], events: &mut Events) -> Result<AddResult> {
        let Invocation { store, config, .. } = self.call;
        if let Some(indicator) = Indicator::of_flannel(&steps[0].delegate.network) {
            indicator.wait(config.readiness_timeout(), Code::TRY_AGAIN).await?;
        }
        let mut record = self.record(steps)?;
        self.make_room(&record).await?;
        let path = store.save(&record)?;
        // It must be on disk when ADD returns, and the delegates need not wait for that.
        let synced = tokio::task::spawn_blocking(move || files::sync(&path));

        let finish = async {
            let results = self.attach_all(steps, &mut record).await?;
            self.publish(steps, &results, events).await?;
            synced.await.map_err(|error| Error::new(Code::INTERNAL, error))??;
            Ok(results.into_iter().next().unwrap_or_default())
        };
        let error: Error = match finish.await {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        let undone = store.undo(record, &self.call.runner(self.attachment)).await;
        Err(undone.err().into_iter().fold(error, Error::and))
    }

    fn record(&self, steps: &[Step]) -> Result<Record> {
        let sandbox = Sandbox {
            owner: self.call.request.name.clone(),
            netns: Some(self.netns.to_owned()),
            netns_inode: Some(self.netns.metadata().map_err(bad_netns)?.ino()),
            boot_id: Some(files::boot_id()?),
            args: self.call.args.clone(),
            path: self.call.path.clone(),
        };
        Ok(Record::new(
            &self.attachment.container_id,
            sandbox,
            steps.iter().map(|step| step.delegate.clone()).collect(),
        ))
    }

    /// Refuses an interface name that is taken, since undoing this ADD would delete its owner.
    /// An older record of the sandbox is undone, not overwritten, once its interfaces are gone.
    async fn make_room(&self, record: &Record) -> Result<()> {
        let Invocation { store, path, config, log, .. } = self.call;
        let older = store.load(&record.container_id, &self.attachment.ifname)?;
        for Delegate { ifname, .. } in
            record.delegates.iter().chain(older.iter().flat_map(|older| &older.delegates))
        {
            match self.links.link_by_name(ifname.as_str()) {
                Ok(_) => {
                    return Err(invalid(format_args!(
                        "interface name {ifname} already exists in the pod"
                    )));
                }
                Err(error) if error.is_missing() => {}
                Err(error) => return Err(bad_netns(error)),
            }
        }
        let Some(older) = older else { return Ok(()) };
        store
            .release_dead(older, path, config.delegate_timeout(), log)
            .await
            .map_err(|e| e.context("an earlier ADD"))
    }

    /// On failure, leaves in `record` only the delegates that have run.
    async fn attach_all(&self, steps: &[Step], record: &mut Record) -> Result<Vec<AddResult>> {
        let store = &self.call.store;
        let mut results = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let added = self
                .attach(step, record)
                .await
                .inspect_err(|_| record.delegates[index].failed_undos = Some(0));
            match added.and_then(|result| {
                store.save_result(record, &step.delegate, &result).map(|()| result)
            }) {
                Ok(result) => results.push(result),
                Err(error) => {
                    record.delegates.truncate(index + 1);
                    return Err(
                        error.context(format_args!("error adding container to {}", step.delegate))
                    );
                }
            }
        }
        if default_route::apply(&self.links, steps, &mut results)? {
            steps
                .iter()
                .zip(&results)
                .try_for_each(|(step, result)| store.save_result(record, &step.delegate, result))?;
        }
        Ok(results)
    }

    async fn attach(
        &self,
        Step { delegate, selection, .. }: &Step,
        record: &Record,
    ) -> Result<AddResult> {
        if let Err(error) = self.copy_device_info(delegate) {
            self.call.log.warning(format_args!("{delegate}: {error}"));
        }
        // Older plugins take these two requests only from here.
        let mut runner = self.call.runner(self.attachment);
        if let Some(mac) = selection.mac {
            runner.args.set("MAC", &mac.to_string()).map_err(invalid)?;
        }
        if !selection.ips().is_empty() {
            let ips: Vec<_> = selection.ips().iter().map(ToString::to_string).collect();
            runner.args.set("IP", &ips.join(",")).map_err(invalid)?;
        }
        let add = async |call: &Call<'_>, capabilities: &Object| {
            delegate.network.add(call, capabilities).await
        };
        runner.run(Verb::Add, record, delegate, add).await
    }

    /// Gives the attachment its own copy of the device plugin's file, which its plugins may amend.
    fn copy_device_info(&self, delegate: &Delegate) -> std::result::Result<(), ferrule_pci::Error> {
        let (Some(device), Some(copy)) = (&delegate.device, delegate.device_info_file()) else {
            return Ok(());
        };
        let (plugin_dir, _) = self.call.config.device_info_dirs();
        let info =
            DeviceInfo::read(&device_info::plugin_path(&plugin_dir, &device.resource, &device.id))?;
        info.map_or(Ok(()), |info| info.write(copy))
    }

    /// Writes `network-status` and the events, side by side.
    async fn publish(
        &self,
        steps: &[Step],
        results: &[AddResult],
        events: &mut Events,
    ) -> Result<()> {
        let log = &self.call.log;
        let mut entries = Vec::new();
        for (step, result) in steps.iter().zip(results).filter(|(step, _)| !step.auxiliary) {
            let Delegate { name, ifname, .. } = &step.delegate;
            let addresses: Vec<_> = result.ips.iter().map(|ip| ip.address.to_string()).collect();
            events.added_interface(format!("Add {ifname} [{}] from {name}", addresses.join(" ")));
            warn_of_unmet_requests(step, result, events);
            let device_info = step.delegate.device_info_file().map(DeviceInfo::read).transpose();
            let attached = Attached {
                name,
                ifname: ifname.as_str(),
                primary: entries.is_empty(),
                asked_for_default_route: step.selection.default_route.is_some(),
                device_info: device_info
                    .inspect_err(|error| log.warning(error))
                    .ok()
                    .flatten()
                    .flatten(),
            };
            entries.extend(network_status::entries(attached, result));
        }
        let Some((api, pod)) = self.cluster else { return Ok(()) };
        let status = network_status::render(&entries);
        let (written, ()) = tokio::join!(
            pod.annotate(api, NETWORK_STATUS_ANNOTATION, &status),
            events.send(self.cluster, log)
        );
        written.map_err(|error| error.context("cannot write network-status"))
    }
}

/// A plugin that does not know a request passes over it in silence.
fn warn_of_unmet_requests(
    Step { delegate, selection, .. }: &Step,
    result: &AddResult,
    events: &mut Events,
) {
    let mut unmet = |capability, value: &dyn std::fmt::Display| {
        let fix = format_args!("its config needs a plugin with the capability {capability:?}");
        events.warn("IgnoredRequest", format_args!("{delegate} did not get {value}; {fix}"));
    };
    for ip in selection
        .ips()
        .iter()
        .filter(|ip| result.ips.iter().all(|got| got.address.addr() != ip.address))
    {
        unmet("ips", ip);
    }
    let macs: Vec<Mac> =
        result.interfaces.iter().filter_map(|interface| interface.mac.parse().ok()).collect();
    if let Some(mac) = selection.mac.filter(|mac| !macs.is_empty() && !macs.contains(mac)) {
        unmet("mac", &mac);
    }
}

fn bad_netns(error: impl std::fmt::Display) -> Error {
    Error::new(Code::INVALID_NETNS, error).context("CNI_NETNS")
}
