//! The last step of ADD: telling the cluster what the pod got.

use std::fmt::Display;

use ferrule_cni::log::Log;
use ferrule_cni::{AddResult, Mac};
use ferrule_link::Netlink;
use ferrule_pci::device_info::DeviceInfo;

use crate::delegate::Delegate;
use crate::error::Result;
use crate::events::Events;
use crate::network_status::{self, Attached, NETWORK_STATUS_ANNOTATION};
use crate::plan::Step;
use crate::pod::Pod;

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
        let Delegate { name, ifname, .. } = &step.delegate;
        let attached = Attached {
            name,
            ifname: &|| links.link_by_name(ifname.as_str()).ok().map(|link| link.name),
            primary: index == 0,
            asked_for_default_route: step.selection.default_route.is_some(),
            device_info: device_info(&step.delegate, log),
        };
        entries.extend(network_status::entries(attached, result));
    }
    let written = pod.annotate(NETWORK_STATUS_ANNOTATION, &network_status::render(&entries)).await;
    written.map_err(|error| error.context("cannot write network-status"))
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
