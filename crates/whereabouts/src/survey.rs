//! What the cluster's objects say, and where they disagree with each other or with the pods.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use ferrule_cni::{Error, Request};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::api::{Api, POOLS, Patience, RESERVATIONS};
use crate::config::Config;
use crate::objects::{KEPT, NODE, Pool, PoolId, Reservation};

const TIMEOUT: Duration = Duration::from_secs(60);

/// The pools and reservations of one namespace.
#[derive(Debug)]
pub struct Survey {
    namespace: String,
    pools: Vec<Pool>,
    reservations: Vec<Reservation>,
}

/// How full one pool is.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RangeUse {
    /// The IPPool's name.
    pub pool: String,
    /// Its subnet.
    pub range: IpNet,
    /// How many addresses are taken or kept.
    pub used: u64,
    /// How many it may give out, as far as that fits here.
    pub size: u64,
}

/// Who has one address.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// The IPPool's name.
    pub pool: String,
    /// The address.
    pub address: IpAddr,
    /// `namespace/name`.
    pub pod: String,
    /// The pod's interface.
    pub interface: String,
    /// None while the address is kept for a StatefulSet's pod.
    pub container: Option<String>,
    /// The Go plugin does not note it.
    pub node: Option<String>,
}

/// Something that is wrong in the objects.
#[derive(Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Fault {
    /// Two pods have one address, or can get it.
    pub is_dangerous: bool,
    /// What it is.
    pub message: String,
    /// What would mend it.
    pub fix: String,
}

/// The cluster's networks and pods, as far as a survey is compared with them.
#[derive(Debug, Default)]
pub struct Networks {
    /// By the name that `network-status` uses.
    configs: HashMap<String, Config>,
    pods: HashSet<String>,
    /// Each running pod's addresses, with the network of each.
    addresses: Vec<(String, String, IpAddr)>,
}

impl RangeUse {
    pub(crate) fn of(pool: &Pool) -> Self {
        let (used, size) =
            (pool.spec.allocations.len() as u64, pool.size().try_into().unwrap_or(u64::MAX));
        Self { pool: pool.metadata.name.clone(), range: pool.spec.range, used, size }
    }
}

impl Networks {
    /// Notes a plugin's config whose IPAM type is ours.
    pub fn add_network(&mut self, name: &str, request: &Request) {
        self.configs.extend(Config::without_node(request).map(|config| (name.to_owned(), config)));
    }

    /// Notes a pod, by `namespace/name`, and the addresses that it uses on each network.
    pub fn add_pod<'a>(
        &mut self,
        pod: &str,
        addresses: impl IntoIterator<Item = (&'a str, IpAddr)>,
    ) {
        self.pods.insert(pod.into());
        for (network, address) in addresses {
            if self
                .configs
                .get(network)
                .is_some_and(|config| config.ranges.iter().any(|range| range.has(address)))
            {
                self.addresses.push((pod.into(), network.into(), address));
            }
        }
    }

    /// How a network that uses the pool names its reservations.
    fn id_of(&self, pool: &Pool) -> Option<PoolId> {
        self.configs.values().find_map(|config| id_for(config, pool))
    }
}

fn id_for(config: &Config, pool: &Pool) -> Option<PoolId> {
    let (name, subnet) = (&pool.metadata.name, pool.spec.range);
    let whole = config.pool("", subnet);
    let is_slice = config.slice_length == Some(subnet.prefix_len())
        && config.ranges[0].subnet.contains(&subnet)
        && name.starts_with(&config.network_name);
    (is_slice || whole.name == *name && config.ranges.iter().any(|range| range.subnet == subnet))
        .then(|| PoolId { name: name.clone(), ..whole })
}

impl Survey {
    /// Reads them from the namespace of the kubeconfig's context.
    pub async fn take(kubeconfig: &Path) -> Result<Self, Error> {
        let api = Api::new(kubeconfig, None, TIMEOUT, Patience::Once)?;
        Ok(Self {
            pools: api.list(POOLS).await?,
            reservations: api.list(RESERVATIONS).await?,
            namespace: api.namespace,
        })
    }

    /// How full each pool is.
    pub fn ranges(&self) -> Vec<RangeUse> {
        self.pools.iter().map(RangeUse::of).collect()
    }

    /// Every address that is taken, by pool and then in order.
    pub fn holders(&self) -> Vec<Holder> {
        let node = |it: &Reservation| {
            Some((it.claim().map(|it| (it.pool, it.offset))?, it.note(NODE)?.to_owned()))
        };
        let mut nodes: HashMap<_, _> = self.reservations.iter().filter_map(node).collect();
        let mut holders = Vec::new();
        for pool in &self.pools {
            holders.extend(pool.entries().map(|(address, entry)| Holder {
                pool: pool.metadata.name.clone(),
                address,
                pod: entry.podref.clone(),
                interface: entry.ifname.clone(),
                container: Some(entry.id.clone()).filter(|id| id != KEPT),
                node: nodes.remove(&(pool.metadata.name.clone(), pool.offset(address))),
            }));
        }
        holders.sort_by(|a, b| (&a.pool, a.address).cmp(&(&b.pool, b.address)));
        holders
    }

    /// A call that is under way looks like a fault too, so trust only those that two surveys have.
    pub fn faults(&self, networks: &Networks) -> Vec<Fault> {
        let mut faults = Vec::new();
        let mut fault =
            |is_dangerous, message, fix| faults.push(Fault { is_dangerous, message, fix });
        let kubectl = format!("kubectl -n {}", self.namespace);
        let reservations: HashMap<_, _> =
            self.reservations.iter().map(|it| (&*it.metadata.name, &it.spec.podref)).collect();
        let (mut first_users, mut pods_with_entries) = (HashMap::new(), HashSet::new());
        for pool in &self.pools {
            let (name, id) = (&pool.metadata.name, networks.id_of(pool));
            for (address, entry) in pool.entries() {
                let pod = &entry.podref;
                pods_with_entries.insert(pod);
                if entry.id != KEPT && !networks.pods.contains(pod) {
                    let fix = format!(
                        "if its node is up and no longer runs it, remove the entry {} with `{kubectl} edit ippool {name}`, and delete its reservation",
                        pool.offset(address)
                    );
                    fault(
                        false,
                        format!("{address} is held for the pod {pod}, which does not exist"),
                        fix,
                    );
                }
                let Some(claim) =
                    id.as_ref().map(|id| id.claim(pool, address)).filter(|it| it.is_shared())
                else {
                    continue;
                };
                let renew =
                    format!("delete the pod {pod}, so that its successor gets a new address");
                match (
                    first_users.insert(claim.reservation.clone(), pod),
                    reservations.get(&*claim.reservation),
                ) {
                    (Some(first), _) => fault(
                        true,
                        format!("two pools have given {address} out, to {first} and to {pod}"),
                        renew,
                    ),
                    (None, Some(&other)) if other != pod => fault(
                        true,
                        format!(
                            "the IPPool {name} gives {address} to {pod}, and its reservation to {other}"
                        ),
                        renew,
                    ),
                    (None, None) => fault(
                        false,
                        format!(
                            "{address} of {pod} has no reservation, so a range that overlaps {name} could give it out"
                        ),
                        renew,
                    ),
                    (None, Some(_)) => {}
                }
            }
        }
        for reservation in &self.reservations {
            let (name, pod) = (&reservation.metadata.name, &reservation.spec.podref);
            let has_entry = match reservation.claim() {
                Some(claim) => self.pools.iter().any(|it| {
                    it.metadata.name == claim.pool
                        && it.spec.allocations.contains_key(&claim.offset)
                }),
                None => {
                    first_users.contains_key(name)
                        || pods_with_entries.contains(pod) && networks.pods.contains(pod)
                }
            };
            if !has_entry {
                let fix = format!(
                    "unless that pod uses the address, run `{kubectl} delete overlappingrangeipreservation {name}`"
                );
                fault(
                    false,
                    format!("the reservation {name} of {pod} has no entry in a pool"),
                    fix,
                );
            }
        }
        for (pod, network, address) in &networks.addresses {
            let mut pools = self.pools.iter().filter(|pool| {
                pool.spec.range.contains(address)
                    && id_for(&networks.configs[network], pool).is_some()
            });
            if !pools.any(|pool| {
                pool.spec
                    .allocations
                    .get(&pool.offset(*address))
                    .is_some_and(|entry| entry.podref == *pod)
            }) {
                let fix = "delete the pod, and stop the Go reconciler if it runs".into();
                fault(
                    true,
                    format!(
                        "the pod {pod} uses {address} on {network}, and no pool has it for that pod"
                    ),
                    fix,
                );
            }
        }
        faults
    }
}
