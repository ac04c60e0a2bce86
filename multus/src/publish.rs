//! The last step of ADD: telling the cluster what the pod got.

use std::fmt::Display;

use ferrule_cni::log::Log;
use ferrule_cni::{AddResult, Mac};
use ferrule_pci::device_info::DeviceInfo;

use crate::delegate::Delegate;
use crate::error::Result;
use crate::events::Events;
use crate::network_status::{self, Attached, NETWORK_STATUS_ANNOTATION};
use crate::plan::Step;
use crate::pod::Pod;

/// Writes `network-status` and the events, side by side. `results` has one for each step.
pub(crate) async fn publish(
    pod: Option<&Pod>,
    steps: &[Step],
    results: &[AddResult],
    events: &mut Events,
    log: &Log,
) -> Result<()> {
    let mut entries = Vec::new();
    for (step, result) in steps.iter().zip(results).filter(|(step, _)| !step.auxiliary) {
        let Delegate { name, ifname, .. } = &step.delegate;
        let addresses: Vec<_> = result.ips.iter().map(|ip| ip.address.to_string()).collect();
        events.added_interface(format!("Add {ifname} [{}] from {name}", addresses.join(" ")));
        warn_of_unmet_requests(step, result, events);
        let attached = Attached {
            name,
            ifname: ifname.as_str(),
            primary: entries.is_empty(),
            asked_for_default_route: step.selection.default_route.is_some(),
            device_info: device_info(&step.delegate, log),
        };
        entries.extend(network_status::entries(attached, result));
    }
    let Some(pod) = pod else { return Ok(()) };
    let status = network_status::render(&entries);
    let (written, ()) =
        tokio::join!(pod.annotate(NETWORK_STATUS_ANNOTATION, &status), events.send(Some(pod), log));
    written.map_err(|error| error.context("cannot write network-status"))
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
