use std::net::IpAddr;
use std::path::Path;

use ferrule_cni::{AddResult, Code, Dns, Error, IpConfig, Request, Route, Version};
use ferrule_json::UnknownKey;
use ipnet::IpNet;

use crate::config::{self, Network};
use crate::error::invalid;
use crate::range::{RangeSet, overlap};
use crate::{NODE_RANGES, Owner, Store, nodes, resolv};

/// The addresses that a request may be given on this node.
#[derive(Debug)]
pub struct Pool {
    store: Store,
    /// Each set, with the address that was asked for in it.
    sets: Vec<(RangeSet, Option<IpAddr>)>,
    routes: Vec<Route>,
    dns: Dns,
    near_misses: Vec<UnknownKey>,
    warnings: Vec<String>,
}

/// Why no lease was made. Nothing is held afterwards.
#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    /// A set is full or a requested address is taken, so releasing dead attachments may help.
    #[error("{0}")]
    Taken(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] Error),
}

impl From<LeaseError> for Error {
    fn from(error: LeaseError) -> Self {
        match error {
            LeaseError::Taken(message) => Self::new(Code::TRY_AGAIN, message),
            LeaseError::Store(error) => error,
        }
    }
}

impl Pool {
    /// Reads and checks a request whose `ipam.type` this crate [`serves`](crate::serves).
    /// `node_name_file` is normally [`NODE_NAME_FILE`](crate::NODE_NAME_FILE).
    pub fn new(request: &Request, node_name_file: &Path) -> Result<Self, Error> {
        let (network, near_misses) = read(request)?;
        let checked = || {
            let sets = sets(&network, request.version, || nodes::node_name(node_name_file))?;
            let sets = with_requested(sets, network.requested(&request.args)?)?;
            match &network.ipam.resolv_conf {
                Some(path) => Ok((sets, resolv::read(path)?)),
                None => Ok((sets, Dns::default())),
            }
        };
        let (sets, dns) = checked()
            .map_err(|error: Error| near_misses.iter().fold(error.context("ipam"), Error::and))?;
        let store = Store::of_network(network.ipam.data_dir.as_deref(), request.name.as_ref());
        let warnings = warnings(&network, &near_misses);
        Ok(Self { store, sets, routes: network.ipam.routes, dns, near_misses, warnings })
    }

    /// Checks a request as [`new`](Self::new) would on one of its nodes, and gives its
    /// [warnings](Self::warnings). It reads no file.
    pub fn validate(request: &Request) -> Result<Vec<String>, Error> {
        let (network, near_misses) = read(request)?;
        let checked = sets(&network, request.version, || Ok(nodes::first(&network.ipam)));
        checked.map_err(|error| near_misses.iter().fold(error.context("ipam"), Error::and))?;
        Ok(warnings(&network, &near_misses))
    }

    /// What is probably a mistake in the config, each with its fix.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Where its leases are.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Keys of `ipam` that were ignored but look like known ones.
    pub fn near_misses(&self) -> &[UnknownKey] {
        &self.near_misses
    }

    /// Takes one address from each set, or none at all.
    ///
    /// It does not read other leases, so it is for the caller to know that `owner` has none yet.
    pub fn lease(&self, owner: &Owner) -> Result<AddResult, LeaseError> {
        let _lock = self.store.lock()?;
        match self.lease_under_lock(owner) {
            Err(LeaseError::Taken(_)) if self.store.free_blank(&self.store.leases()?)? => {
                self.lease_under_lock(owner)
            }
            leased => leased,
        }
    }

    fn lease_under_lock(&self, owner: &Owner) -> Result<AddResult, LeaseError> {
        let mut ips = Vec::new();
        if let Err(error) = self.reserve(owner, &mut ips) {
            ips.iter().try_for_each(|ip| self.store.unreserve(ip.address.addr()))?;
            return Err(error);
        }
        Ok(AddResult {
            ips,
            routes: self.routes.clone(),
            dns: self.dns.clone(),
            interfaces: Vec::new(),
        })
    }

    /// Confirms that each set has an address that is free, or that `reclaimable` accepts.
    pub fn check_room(
        &self,
        mut reclaimable: impl FnMut(IpAddr) -> bool,
    ) -> Result<(), LeaseError> {
        for (index, (set, _)) in self.sets.iter().enumerate() {
            let addresses = || set.after(self.store.last_reserved(index)).map(|(_, ip)| ip);
            if !addresses().any(|ip| self.store.is_free(ip))
                && !addresses().any(|ip| reclaimable(ip) || self.store.is_blank(ip))
            {
                return Err(taken(set, None));
            }
        }
        Ok(())
    }

    fn reserve(&self, owner: &Owner, ips: &mut Vec<IpConfig>) -> Result<(), LeaseError> {
        for (index, (set, requested)) in self.sets.iter().enumerate() {
            let reserved = match *requested {
                None => self.store.reserve(owner, set.after(self.store.last_reserved(index)))?,
                Some(ip) => self.store.reserve(owner, set.range_of(ip).map(|range| (range, ip)))?,
            };
            let (range, ip) = reserved.ok_or_else(|| taken(set, *requested))?;
            let address = IpNet::new_assert(ip, range.subnet.prefix_len());
            ips.push(IpConfig { interface: None, address, gateway: Some(range.gateway) });
        }
        ips.iter().enumerate().try_for_each(|(index, ip)| {
            Ok(self.store.set_last_reserved(index, ip.address.addr())?)
        })
    }
}

fn read(request: &Request) -> Result<(Network, Vec<UnknownKey>), Error> {
    let (network, mut unknown) = ferrule_json::from_value_with_unknown(&request.config)?;
    unknown.retain(|key| {
        key.suggestion.is_some() && key.path.to_ascii_lowercase().starts_with("ipam.")
    });
    Ok((network, unknown))
}

fn warnings(network: &Network, near_misses: &[UnknownKey]) -> Vec<String> {
    near_misses.iter().map(ToString::to_string).chain(nodes::warning(&network.ipam)).collect()
}

fn taken(set: &RangeSet, requested: Option<IpAddr>) -> LeaseError {
    LeaseError::Taken(match requested {
        Some(ip) => format!("requested IP address {ip} is not available in range set {set}"),
        None => format!(
            "no IP addresses available in range set: {set}; widen it, or look for leaked leases with `ferrule doctor`"
        ),
    })
}

/// All sets, in the order that numbers their `last_reserved_ip` files.
fn sets(
    network: &Network,
    version: Version,
    node: impl FnOnce() -> Result<String, Error>,
) -> Result<Vec<RangeSet>, Error> {
    let ipam = &network.ipam;
    let mut sets = config::sets("runtimeConfig.ipRanges", &network.runtime_config.ip_ranges)?;
    sets.extend(match (ipam.kind == NODE_RANGES, &ipam.nodes) {
        (true, _) => nodes::share(ipam, &node()?)?,
        (false, None) => ipam.sets()?,
        (false, Some(_)) => {
            return Err(invalid(format_args!("\"nodes\" needs the type \"{NODE_RANGES}\"")));
        }
    });
    if sets.is_empty() {
        return Err(invalid("no IP ranges specified; give \"subnet\" or \"ranges\""));
    }
    if let Some([(_, a), (_, b)]) = overlap(sets.iter().flat_map(RangeSet::ranges).enumerate()) {
        return Err(invalid(format_args!("ranges {a} and {b} overlap")));
    }
    let v4 = sets.iter().filter(|set| set.is_ipv4()).count();
    if version < Version::V0_3_0 && v4.max(sets.len() - v4) > 1 {
        return Err(invalid(format_args!(
            "CNI version {version} has room for only one address of each family"
        )));
    }
    Ok(sets)
}

fn with_requested(
    sets: Vec<RangeSet>,
    requested: Vec<IpAddr>,
) -> Result<Vec<(RangeSet, Option<IpAddr>)>, Error> {
    let mut sets: Vec<_> = sets.into_iter().map(|set| (set, None)).collect();
    for ip in requested {
        let Some((set, slot)) = sets.iter_mut().find(|(set, _)| set.range_of(ip).is_some()) else {
            let all = sets.iter().map(|(set, _)| set.to_string()).collect::<Vec<_>>().join(", ");
            return Err(invalid(format_args!(
                "the requested IP {ip} is outside this node's ranges: {all}"
            )));
        };
        if set.range_of(ip).is_some_and(|range| range.gateway == ip) {
            return Err(invalid(format_args!("the requested IP {ip} is the subnet's gateway")));
        }
        if let Some(other) = slot.replace(ip) {
            return Err(invalid(format_args!(
                "{other} and {ip} are both requested, but range set {set} gives one address"
            )));
        }
    }
    Ok(sets)
}
