//! What this node's pods asked for, against what they got and still have.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ferrule_cni::liveness::Verdict;
use ferrule_k8s::PodSummary;
use ferrule_multus::Record;

use super::cluster::selections;
use super::report::{Finding, Findings};
use crate::node::Node;
use crate::node::records::{Records, owner_of, pod_name};

pub(super) struct Pods<'a> {
    name: &'a str,
    /// By pod, the networks of its live sandboxes. `network-status` outlives a sandbox, and may
    /// describe the one before a reboot.
    attached: HashMap<String, Vec<&'a str>>,
    /// Those on the cluster network.
    pub addresses: HashSet<IpAddr>,
    pub findings: Vec<Finding>,
}

impl<'a> Pods<'a> {
    /// For the node of this `name`.
    pub(super) fn new(node: &Node, name: &'a str, records: Option<&'a Records>) -> Self {
        let mut attached = HashMap::<_, Vec<_>>::new();
        for sandbox in records.into_iter().flat_map(|records| live(node, records)) {
            let names = sandbox.delegates.iter().map(|delegate| delegate.name.as_str());
            attached.entry(pod_name(sandbox).unwrap_or_default()).or_default().extend(names);
        }
        Self { name, attached, addresses: HashSet::new(), findings: Vec::new() }
    }

    pub(super) fn visit(&mut self, pod: &PodSummary) {
        if pod.node != self.name {
            return;
        }
        self.addresses.extend(&pod.addresses);
        if !pod.host_network && pod.is_running {
            self.findings.extend(self.missing_networks(pod));
        }
    }

    fn missing_networks(&self, pod: &PodSummary) -> Option<Finding> {
        let mut missing: Vec<_> = match selections(pod) {
            Ok(selections) => selections.iter().map(ToString::to_string).collect(),
            Err(error) => {
                let fix = "correct its networks annotation, and create it anew";
                return Some(Finding::problem(format!("pod {pod}: {error}"), fix));
            }
        };
        // A network may be asked for twice, so each attachment answers for one request.
        for name in self.attached.get(&pod.to_string()).into_iter().flatten() {
            if let Some(at) = missing.iter().position(|wanted| wanted == name) {
                missing.remove(at);
            }
        }
        (!missing.is_empty()).then(|| {
            Finding::problem(
                format!("pod {pod} runs without {}", missing.join(", ")),
                "it started ahead of multus, or was annotated later: delete it, so that it is \
                 created anew; hostPaths.primaryConf prevents the former",
            )
        })
    }
}

fn live<'a>(node: &Node, records: &'a Records) -> impl Iterator<Item = &'a Record> {
    records
        .sandboxes
        .iter()
        .filter(|sandbox| node.multus.evidence(sandbox).verdict() == Verdict::Live)
}

/// The running pods' secondary interfaces that are no longer as ADD left them.
pub(super) async fn interfaces(node: &Node, records: &Records) -> Findings {
    let (mut findings, mut reported) = (Vec::new(), HashSet::new());
    for device in &records.devices {
        if !device.holds_device || !device.netns.as_ref().is_some_and(|netns| netns.exists()) {
            continue;
        }
        let faults = node.sriov.faults(device).unwrap_or_else(|error| vec![error.to_string()]);
        if !faults.is_empty() {
            reported.insert((device.container_id.as_str(), device.ifname.as_str()));
            let message =
                format!("{} of {}: {}", device.ifname, records.owner_of(device), faults.join("; "));
            let fix = "find what changes the VF or its PF, and create the pod anew";
            findings.push(Finding::problem(message, fix));
        }
    }
    let dirs = node.plugin_dirs();
    for sandbox in live(node, records).filter(|sandbox| sandbox.live_netns().is_some()) {
        for delegate in sandbox.delegates.iter().skip(1) {
            if !reported.contains(&(sandbox.container_id.as_str(), delegate.ifname.as_str()))
                && let Err(error) = node.multus.check(sandbox, delegate, &dirs).await
            {
                let fix =
                    "unless the pod or a later plugin changed it on purpose, create the pod anew";
                findings.push(Finding::warning(
                    format!("{}: {delegate}: {error}", owner_of(sandbox)),
                    fix,
                ));
            }
        }
    }
    Ok(findings)
}
