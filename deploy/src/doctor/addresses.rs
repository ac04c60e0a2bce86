//! Addresses that two pods have, or will have, on one wire.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::rc::Rc;

use ferrule_cni::Mac;
use ferrule_ipam::HOST_LOCAL;
use ferrule_k8s::PodSummary;
use ferrule_multus::NETWORK_STATUS_ANNOTATION;
use serde::Deserialize;

use super::cluster::selections;
use super::networks::{KnownNetwork, MAX_FINDINGS_EACH};
use super::report::Finding;

/// A tenant can write its pod's `network-status`, and must not fill our memory with it.
const MAX_ADDRESSES_EACH: usize = 32;

/// The cluster's definitions, by `namespace/name`.
#[derive(Default)]
pub(super) struct Wires(BTreeMap<String, Wire>);

#[derive(Default)]
struct Wire {
    is_node_local: bool,
    has_host_local: bool,
    /// The MAC that its config gives every pod.
    mac: Option<Mac>,
    nodes: BTreeSet<Rc<str>>,
    /// The first pod that was seen with each address. On a node-local network, each node has its own.
    users: HashMap<(Option<Rc<str>>, Address), Rc<str>>,
    duplicates: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Address {
    Ip(IpAddr),
    Mac([u8; 6]),
}

#[derive(Deserialize)]
struct StatusEntry {
    name: String,
    #[serde(default)]
    ips: Vec<IpAddr>,
}

/// The addresses in a pod's `network-status`, each with its network.
pub(super) fn reported(pod: &PodSummary) -> Vec<(String, IpAddr)> {
    let status = pod.annotations.get(NETWORK_STATUS_ANNOTATION);
    let entries: Vec<StatusEntry> =
        status.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let ips = entries.iter().flat_map(|it| it.ips.iter().map(|&ip| (it.name.clone(), ip)));
    ips.take(MAX_ADDRESSES_EACH).collect()
}

impl Wires {
    pub(super) fn add(&mut self, known: &KnownNetwork) {
        let Some(name) = known.definition.clone() else { return };
        let wire = self.0.entry(name).or_default();
        for plugin in known.plugins() {
            wire.is_node_local |= plugin.is_node_local();
            wire.has_host_local |= plugin.ipam() == HOST_LOCAL;
            wire.mac = wire.mac.or(plugin.text(&["mac"]).parse().ok());
        }
    }

    pub(super) fn visit(&mut self, pod: &PodSummary) {
        let (name, node) = (Rc::<str>::from(pod.to_string()), Rc::<str>::from(pod.node.as_str()));
        // Only a MAC that was asked for counts: ipvlan gives every pod its parent's.
        let mut addresses = Vec::new();
        for selection in selections(pod).into_iter().flatten().take(MAX_ADDRESSES_EACH) {
            let Some(wire) = self.0.get_mut(&selection.to_string()) else { continue };
            wire.nodes.extend((wire.has_host_local && !node.is_empty()).then(|| node.clone()));
            let mac = selection.requested_mac().or(wire.mac);
            addresses.extend(mac.map(|mac| (selection.to_string(), Address::Mac(mac.0))));
        }
        let ips = reported(pod).into_iter().map(|(network, ip)| (network, Address::Ip(ip)));
        let all = addresses.into_iter().chain(ips).take(MAX_ADDRESSES_EACH);
        for (network, address) in all.filter(|_| pod.is_running) {
            if let Some(wire) = self.0.get_mut(&network) {
                wire.note(&network, address, &name, &node);
            }
        }
    }

    /// host-local knows only its own node's leases, so on a shared wire two nodes give out one address.
    pub(super) fn shared_ranges(&self) -> Vec<Finding> {
        let shared = self.0.iter().filter(|(_, wire)| !wire.is_node_local && wire.nodes.len() > 1);
        let finding = |(name, wire): (&String, &Wire)| {
            let nodes = Vec::from_iter(wire.nodes.iter().cloned()).join(", ");
            Finding::problem(
                format!("network {name} gives out the same host-local range on {nodes}"),
                "use the IPAM type node-ranges (sriov only), dhcp or whereabouts",
            )
        };
        shared.map(finding).collect()
    }

    pub(super) fn duplicates(self) -> Vec<Finding> {
        self.0.into_values().flat_map(|wire| wire.duplicates).collect()
    }
}

impl Wire {
    fn note(&mut self, network: &str, address: Address, pod: &Rc<str>, node: &Rc<str>) {
        match self.users.entry((self.is_node_local.then(|| node.clone()), address)) {
            Entry::Vacant(free) => drop(free.insert(pod.clone())),
            Entry::Occupied(first)
                if first.get() != pod && self.duplicates.len() < MAX_FINDINGS_EACH =>
            {
                let address = match address {
                    Address::Ip(ip) => ip.to_string(),
                    Address::Mac(mac) => Mac(mac).to_string(),
                };
                self.duplicates.push(Finding::problem(
                    format!(
                        "pods {} and {pod} both have {address} on network {network}",
                        first.get()
                    ),
                    "give each its own, unless one is about to replace the other",
                ));
            }
            Entry::Occupied(_) => {}
        }
    }
}
