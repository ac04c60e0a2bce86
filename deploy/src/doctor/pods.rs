//! What pods asked for, against what they got.

use std::collections::BTreeSet;

use ferrule_cni::liveness::Verdict;
use ferrule_ipam::HOST_LOCAL;

use super::cluster::{Cluster, selections};
use super::networks::{KnownNetwork, Plugin};
use super::report::{Finding, Findings};
use crate::node::Node;
use crate::node::records::pod_name;

/// Goes by the records: `network-status` outlives a sandbox, and may describe the one before a reboot.
pub(super) fn networks(node: &Node, cluster: &Cluster, node_name: &str) -> Findings {
    let mut sandboxes = node.multus.records()?;
    sandboxes.retain(|sandbox| sandbox.evidence().verdict() == Verdict::Live);
    let mut findings = Vec::new();
    for pod in &cluster.pods {
        if pod.node != node_name || pod.host_network || !pod.is_running {
            continue;
        }
        let name = pod.to_string();
        let own = sandboxes.iter().filter(|sandbox| pod_name(sandbox).as_ref() == Some(&name));
        let attached = own.flat_map(|sandbox| &sandbox.delegates).map(|it| it.name.as_str());
        let mut missing: Vec<_> = match selections(pod) {
            Ok(selections) => selections.iter().map(ToString::to_string).collect(),
            Err(error) => {
                let fix = "correct its networks annotation, and create it anew";
                findings.push(Finding::problem(format!("pod {name}: {error}"), fix));
                continue;
            }
        };
        // A network may be asked for twice, so each attachment answers for one request.
        for name in attached {
            if let Some(at) = missing.iter().position(|wanted| wanted == name) {
                missing.remove(at);
            }
        }
        if !missing.is_empty() {
            findings.push(Finding::problem(
                format!("pod {name} runs without {}", missing.join(", ")),
                "it started ahead of multus, or was annotated later: delete it, so that it is \
                 created anew; hostPaths.primaryConf prevents the former",
            ));
        }
    }
    Ok(findings)
}

/// host-local knows only its own node's leases, so on a shared wire two nodes give out one address.
pub(super) fn shared_ranges(networks: &[KnownNetwork], cluster: &Cluster) -> Vec<Finding> {
    let is_at_risk =
        |plugin: Plugin| plugin.ipam() == HOST_LOCAL && !matches!(plugin.kind(), "bridge" | "ptp");
    let mut findings = Vec::new();
    for known in networks.iter().filter(|known| known.plugins().any(is_at_risk)) {
        let Some(name) = &known.definition else { continue };
        let users = cluster.pods.iter().filter(|pod| {
            selections(pod).into_iter().flatten().any(|selection| selection.to_string() == *name)
        });
        let nodes: BTreeSet<_> =
            users.map(|pod| pod.node.as_str()).filter(|node| !node.is_empty()).collect();
        if nodes.len() > 1 {
            findings.push(Finding::problem(
                format!(
                    "network {name} gives out the same host-local range on {}",
                    Vec::from_iter(nodes).join(", ")
                ),
                "use the IPAM type node-ranges (sriov only), dhcp or whereabouts",
            ));
        }
    }
    findings
}
