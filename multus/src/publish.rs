//! Telling the cluster what the pod got.

use std::fmt::Display;

use ferrule_cni::log::Log;
use ferrule_cni::{AddResult, Mac, NetworkName};
use ferrule_link::Netlink;
use ferrule_pci::device_info::DeviceInfo;
use serde::Serialize;
use serde_json::{Value, json};

use crate::attach::Runner;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::events::Events;
use crate::network_status::{self, Attached, Entry, NETWORK_STATUS_ANNOTATION};
use crate::plan::Step;
use crate::pod::Pod;
use crate::state::Record;

/// Writes `network-status`. `results` has one for each step, and `links` is in the pod.
pub(crate) async fn publish(
    pod: Option<&Pod>,
    steps: &[Step],
    results: &[AddResult],
    links: &Netlink,
    log: &Log,
) -> Result<()> {
    let Some(pod) = pod else { return Ok(()) };
    let mut entries = Vec::new();
    for (index, (step, result)) in attachments(steps, results).enumerate() {
        let asked_for_default_route = step.selection.default_route.is_some();
        entries.extend(entries_of(
            &step.delegate,
            result,
            index == 0,
            asked_for_default_route,
            links,
            log,
        ));
    }
    write(pod, &entries).await
}

/// Brings a running pod's `network-status` in line with its record, unless it is.
/// An entry that is there stays as it is, and so does another program's whose interface exists.
pub(crate) async fn republish(
    pod: &Pod,
    runner: &Runner<'_>,
    record: &Record,
    auxiliary: Option<&NetworkName>,
    links: &Netlink,
) -> Result<()> {
    let text = pod.object.annotation(NETWORK_STATUS_ANNOTATION).unwrap_or_default();
    let present: Vec<Value> = ferrule_json::from_slice(text.as_bytes()).unwrap_or_default();
    let (mut others, mut entries) = (present.clone(), Vec::new());
    for (index, delegate) in record.delegates.iter().enumerate() {
        let result = runner.store.result(&record.container_id, delegate);
        let is_auxiliary = auxiliary.is_some_and(|name| name.as_str() == delegate.name);
        let Some(result) = result.filter(|_| !is_auxiliary) else { continue };
        for entry in entries_of(delegate, &result, index == 0, false, links, runner.log) {
            let entry = json!(entry);
            let is_same = |old: &Value| {
                ["interface", "ips"].iter().all(|key| old[key] == entry[key])
                    && (old["name"] == entry["name"] || delegate.marks.adopted)
            };
            let old = others.iter().position(is_same);
            entries.push(old.map_or(entry, |at| others.remove(at)));
        }
    }
    others.retain(|other| {
        other["interface"].as_str().is_some_and(|it| links.link_by_name(it).is_ok())
    });
    others.retain(|other| entries.iter().all(|ours| ours["interface"] != other["interface"]));
    entries.append(&mut others);
    let is_same = entries.len() == present.len() && entries.iter().all(|it| present.contains(it));
    if is_same { Ok(()) } else { write(pod, &entries).await }
}

async fn write(pod: &Pod, entries: &[impl Serialize]) -> Result<()> {
    let written = pod.annotate(NETWORK_STATUS_ANNOTATION, &network_status::render(entries)).await;
    written.map_err(|error| error.context("cannot write network-status"))
}

fn entries_of(
    delegate: &Delegate,
    result: &AddResult,
    primary: bool,
    asked_for_default_route: bool,
    links: &Netlink,
    log: &Log,
) -> Vec<Entry> {
    let attached = Attached {
        name: &delegate.name,
        ifname: &|| links.link_by_name(delegate.ifname.as_str()).ok().map(|link| link.name),
        primary,
        asked_for_default_route,
        device_info: device_info(delegate, log),
    };
    network_status::entries(attached, result)
}

/// Adds an event for each network, and one for each request that went unheard.
pub(crate) fn announce(steps: &[Step], results: &[AddResult], events: &mut Events) {
    for (step, result) in attachments(steps, results) {
        let Delegate { name, ifname, .. } = &step.delegate;
        let addresses: Vec<_> = result.ips.iter().map(|ip| ip.address.to_string()).collect();
        events.added_interface(format!("Add {ifname} [{}] from {name}", addresses.join(" ")));
        warn_of_unmet_requests(step, result, events);
    }
}

fn attachments<'a>(
    steps: &'a [Step],
    results: &'a [AddResult],
) -> impl Iterator<Item = (&'a Step, &'a AddResult)> {
    steps.iter().zip(results).filter(|(step, _)| !step.auxiliary)
}

/// As the delegate's plugins have left it. The pod works without it.
fn device_info(delegate: &Delegate, log: &Log) -> Option<DeviceInfo> {
    DeviceInfo::read(delegate.device_info_file()?).unwrap_or_else(|error| {
        log.warning(error);
        None
    })
}

/// A plugin that does not know a request passes over it in silence.
fn warn_of_unmet_requests(step: &Step, result: &AddResult, events: &mut Events) {
    let Step { delegate, selection, .. } = step;
    let mut unmet = |capability, value: &dyn Display| {
        let fix = format_args!("its config needs a plugin with the capability {capability:?}");
        events.warn("IgnoredRequest", format_args!("{delegate} did not get {value}; {fix}"));
    };
    for ip in selection.ips() {
        if result.ips.iter().all(|got| got.address.addr() != ip.address) {
            unmet("ips", ip);
        }
    }
    let macs: Vec<Mac> =
        result.interfaces.iter().filter_map(|interface| interface.mac.parse().ok()).collect();
    if let Some(mac) = selection.mac.filter(|mac| !macs.is_empty() && !macs.contains(mac)) {
        unmet("mac", &mac);
    }
}
