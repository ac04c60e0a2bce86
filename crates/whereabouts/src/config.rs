//! A network's `ipam` object, with the node's flat file behind it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::log::{Level, Log};
use ferrule_cni::{AddResult, Dns, Error, IpConfig, Request, Route, Version, files};
use ferrule_json::Object;
use ipnet::IpNet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::objects::{PoolId, pool_name};
use crate::range::{Range, RangeKeys, invalid, optional_address, parse_address, parse_cidr};

/// The node's defaults, relative to its CNI config folder.
pub const FLAT_FILE: &str = "whereabouts.d/whereabouts.conf";
/// The node's name in Kubernetes, beside the flat file.
pub const NODE_NAME_FILE: &str = "nodename";
const CONFIG_DIRS: [&str; 3] =
    ["/etc/kubernetes/cni/net.d", "/etc/cni/net.d", "/host/etc/cni/net.d"];
const MAX_RANGES: usize = 64;

#[derive(Debug)]
pub(crate) struct Config {
    /// A pod gets one address from each.
    pub ranges: Vec<Range>,
    pub network_name: String,
    pub is_shared: bool,
    /// The prefix length of each node's share of the first range.
    pub slice_length: Option<u8>,
    pub is_sticky: bool,
    pub sleep_for_race: Duration,
    pub warnings: Vec<String>,
    pub gateway: Option<IpAddr>,
    /// The static addresses, the routes and the DNS settings.
    fixed: AddResult,
    kubeconfig: String,
    /// Where the node's name may be.
    name_dirs: Vec<PathBuf>,
    log: (Level, String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    range: String,
    range_start: String,
    range_end: String,
    exclude: Vec<String>,
    #[serde(rename = "ipRanges")]
    ip_ranges: Vec<RangeKeys>,
    gateway: String,
    routes: Vec<Route>,
    dns: Dns,
    addresses: Vec<StaticAddress>,
    network_name: String,
    enable_overlapping_ranges: Option<bool>,
    node_slice_size: String,
    sticky_addresses: bool,
    kubernetes: Kubernetes,
    configuration_path: String,
    log_file: String,
    log_level: String,
    sleep_for_race: u16,
    #[serde(rename = "type")]
    _type: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StaticAddress {
    address: String,
    gateway: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kubernetes {
    kubeconfig: String,
}

/// Reads a network's config with no node, and gives its warnings.
pub fn validate_config(request: &Request) -> Result<Vec<String>, Error> {
    Config::without_node(request).map(|config| config.warnings)
}

impl Config {
    pub(crate) fn read(request: &Request) -> Result<Self, Error> {
        let mut ipam = ipam_of(request);
        let named = ferrule_json::get(&ipam, "configuration_path").and_then(Value::as_str);
        let mut paths = Vec::from_iter(named.filter(|path| !path.is_empty()).map(PathBuf::from));
        paths.extend(CONFIG_DIRS.map(|dir| Path::new(dir).join(FLAT_FILE)));
        let flat_file = paths.into_iter().find(|path| path.is_file());
        if let Some(path) = &flat_file {
            let bytes = files::read(path, ferrule_json::MAX_BYTES)?.unwrap_or_default();
            let flat = ferrule_json::from_slice(&bytes)
                .map_err(|error| Error::from(error).context(path.display()));
            fill(&mut ipam, flat?);
        }
        let mut config = Self::parse(ipam, request)?;
        config.name_dirs.extend(flat_file.map(|path| path.with_file_name("")));
        Ok(config)
    }

    pub(crate) fn without_node(request: &Request) -> Result<Self, Error> {
        Self::parse(ipam_of(request), request)
    }

    fn parse(ipam: Object, request: &Request) -> Result<Self, Error> {
        let (keys, unknown): (Keys, _) = ferrule_json::from_value_with_unknown(&ipam.into())?;
        let misspelt = unknown.iter().filter(|key| key.suggestion.is_some());
        let mut warnings: Vec<_> = misspelt.map(ToString::to_string).collect();
        let gateway = optional_address(&keys.gateway).map_err(|error| error.context("gateway"))?;
        let ips = static_addresses(&keys.addresses, request)?;

        let Keys { range, range_start, range_end, exclude, ip_ranges: mut all, .. } = keys;
        if range.is_empty() {
            all.iter_mut().for_each(|range| range.exclude.extend(exclude.clone()));
        } else {
            all.insert(0, RangeKeys { range, range_start, range_end, exclude });
        }
        if all.len() > MAX_RANGES {
            return Err(invalid(format_args!("ipRanges has more than the limit of {MAX_RANGES}")));
        }
        let mut ranges = Vec::new();
        for keys in &all {
            let mut range = Range::parse(keys, &mut warnings)?;
            let others =
                ips.iter().flat_map(|ip| ip.gateway.into_iter().chain([ip.address.addr()]));
            gateway.into_iter().chain(others).for_each(|address| range.exclude(address.into()));
            if range.usable.count() == 0 {
                let subnet = range.subnet;
                return Err(invalid(format_args!(
                    "the range {subnet} has no address to give out; widen it, or exclude less"
                )));
            }
            ranges.push(range);
        }
        if ranges.is_empty() && ips.is_empty() {
            warnings.push(
                "there is no \"range\", so a pod gets only the addresses that it asks for".into(),
            );
        }
        let config = Self {
            slice_length: slice_length(&keys.node_slice_size, ranges.first())?,
            ranges,
            network_name: keys.network_name,
            is_shared: keys.enable_overlapping_ranges.unwrap_or(true),
            is_sticky: keys.sticky_addresses,
            sleep_for_race: Duration::from_secs(keys.sleep_for_race.into()),
            warnings,
            gateway,
            fixed: AddResult { ips, routes: keys.routes, dns: keys.dns, ..AddResult::default() },
            kubeconfig: keys.kubernetes.kubeconfig,
            name_dirs: Vec::from_iter(
                Some(keys.configuration_path).filter(|it| !it.is_empty()).map(Into::into),
            ),
            log: (Level::from_name(&keys.log_level).unwrap_or(Level::Info), keys.log_file),
        };
        config.check(request.version).map(|()| config)
    }

    fn check(&self, version: Version) -> Result<(), Error> {
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let all = self
            .ranges
            .iter()
            .map(|range| range.subnet)
            .chain(self.fixed.ips.iter().map(|ip| ip.address));
        let (v4, v6): (Vec<_>, Vec<_>) = all.partition(|subnet| subnet.addr().is_ipv4());
        Err(invalid(if !self.network_name.chars().all(is_name) {
            "network_name goes into objects' names, so it may have only a to z, digits, - and ."
        } else if self.is_sticky && self.slice_length.is_some() {
            "an address cannot follow its pod out of a node's slice; remove sticky_addresses or node_slice_size"
        } else if version < Version::V0_3_0 && v4.len().max(v6.len()) > 1 {
            "this cniVersion has room for only one address of each family; use 0.3.0 or later"
        } else {
            return Ok(());
        }))
    }

    pub(crate) fn kubeconfig(&self) -> Result<&Path, Error> {
        if self.kubeconfig.is_empty() {
            return Err(invalid(format_args!(
                "neither the network nor /etc/cni/net.d/{FLAT_FILE} has kubernetes.kubeconfig; \
                 set the chart's whereabouts.enabled, or name that file in configuration_path"
            )));
        }
        Ok(Path::new(&self.kubeconfig))
    }

    /// The host's name is no stand-in: were it wrong, the node would pass for one that was deleted.
    pub(crate) fn node_name(&self) -> Option<String> {
        let noted = self
            .name_dirs
            .iter()
            .filter_map(|dir| std::fs::read_to_string(dir.join(NODE_NAME_FILE)).ok());
        let names = std::env::var("NODENAME").into_iter().chain(noted);
        names.map(|name| name.trim().to_owned()).find(|name| !name.is_empty())
    }

    /// `node` is empty unless `subnet` is that node's slice.
    pub(crate) fn pool(&self, node: &str, subnet: IpNet) -> PoolId {
        let space = self.is_shared.then(|| self.network_name.clone());
        PoolId { name: pool_name(&self.network_name, node, subnet), space }
    }

    /// `addresses` has one for each range.
    pub(crate) fn result(&self, addresses: Vec<IpAddr>) -> AddResult {
        let ip = |(range, address): (&Range, IpAddr)| IpConfig {
            interface: None,
            address: IpNet::new_assert(address, range.subnet.prefix_len()),
            gateway: self.gateway.filter(|gateway| gateway.is_ipv4() == address.is_ipv4()),
        };
        let ips = self.ranges.iter().zip(addresses).map(ip).chain(self.fixed.ips.clone());
        AddResult { ips: ips.collect(), ..self.fixed.clone() }
    }

    pub(crate) fn open_log(&self, subject: impl std::fmt::Display) -> Log {
        let (level, file) = &self.log;
        Log::new(
            *level,
            subject,
            Some(Path::new(file)).filter(|_| !file.is_empty()),
            file.is_empty(),
        )
    }
}

fn ipam_of(request: &Request) -> Object {
    let ipam = request.config.as_object().and_then(|config| ferrule_json::get(config, "ipam"));
    ipam.and_then(Value::as_object).cloned().unwrap_or_default()
}

/// Gives `own` the flat file's value for each key that it leaves empty.
fn fill(own: &mut Object, flat: Object) {
    // As in Go, only the network says whether ranges may overlap.
    for (key, value) in
        flat.into_iter().filter(|(key, _)| !key.eq_ignore_ascii_case("enable_overlapping_ranges"))
    {
        let merged = match (ferrule_json::get(own, &key).cloned(), value) {
            (Some(Value::Object(mut inner)), Value::Object(value)) => {
                fill(&mut inner, value);
                inner.into()
            }
            (Some(own), _) if ![json!(""), json!(0), json!([])].contains(&own) => own,
            (_, value) => value,
        };
        ferrule_json::set(own, &key, merged);
    }
}

/// Those of the config, and those of `IP=` and `GATEWAY=` in `CNI_ARGS`. None is recorded.
fn static_addresses(written: &[StaticAddress], request: &Request) -> Result<Vec<IpConfig>, Error> {
    let listed = |key| request.args.get(key).into_iter().flat_map(|list| list.split(','));
    let pairs = written
        .iter()
        .map(|it| (&*it.address, &*it.gateway))
        .chain(listed("IP").map(|it| (it, "")));
    let read = |(address, gateway)| {
        Ok(IpConfig {
            interface: None,
            address: parse_cidr(address)?,
            gateway: optional_address(gateway)?,
        })
    };
    let mut ips = pairs
        .map(read)
        .collect::<Result<Vec<_>, Error>>()
        .map_err(|error| error.context("a static address"))?;
    for text in listed("GATEWAY") {
        let gateway = parse_address(text).map_err(|error| error.context("GATEWAY"))?;
        ips.iter_mut()
            .filter(|ip| ip.address.contains(&gateway))
            .for_each(|ip| ip.gateway = Some(gateway));
    }
    Ok(ips)
}

fn slice_length(text: &str, range: Option<&Range>) -> Result<Option<u8>, Error> {
    let Some(Range { subnet, .. }) = range.filter(|_| !text.is_empty()) else { return Ok(None) };
    let (shortest, longest) = (subnet.prefix_len(), subnet.max_prefix_len() - 2);
    match text.trim().trim_start_matches('/').parse() {
        Ok(length) if (shortest..=longest).contains(&length) => Ok(Some(length)),
        _ => Err(invalid(format_args!(
            "node_slice_size must be from /{shortest} to /{longest} for {subnet}"
        ))),
    }
}

#[cfg(test)]
mod tests;
