//! The annotations by which a pod selects networks.
//!
//! They are a tenant's text. Every value is parsed into a type here and written out anew later,
//! so none can add a pair to `CNI_ARGS` or a step to a path.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use ferrule_cni::{IfName, Invalid, Mac, Network};
use ferrule_json::{Object, UnknownKey, empty_as_none};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::error::{Result, invalid};

/// Lists the networks that a pod gets besides the cluster network.
pub const NETWORKS_ANNOTATION: &str = "k8s.v1.cni.cncf.io/networks";
/// Names the network that replaces the cluster network for a pod.
pub const DEFAULT_NETWORK_ANNOTATION: &str = "v1.multus-cni.io/default-network";

const MAX_BYTES: usize = 64 << 10;
const MAX_NETWORKS: usize = 256;
/// `cni-args` is copied into configs, which must stay within the parser's depth.
const MAX_ARGS_DEPTH: usize = 16;

/// One entry of an annotation. It displays as `namespace/name`, its name in `network-status`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// The NetworkAttachmentDefinition's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The name that the interface must have.
    #[serde(deserialize_with = "empty_as_none")]
    pub interface: Option<IfName>,
    #[serde(rename = "interfaceRequest", deserialize_with = "empty_as_none")]
    old_interface: Option<IfName>,
    #[serde(deserialize_with = "empty_as_none")]
    pub(crate) mac: Option<Mac>,
    #[serde(deserialize_with = "texts")]
    pub(crate) ips: Option<Vec<RequestedIp>>,
    #[serde(rename = "infiniband-guid", deserialize_with = "empty_as_none")]
    pub(crate) infiniband_guid: Option<Guid>,
    #[serde(rename = "deviceID", deserialize_with = "empty_as_none")]
    pub(crate) device_id: Option<String>,
    #[serde(rename = "portMappings")]
    pub(crate) port_mappings: Option<Vec<PortMapping>>,
    pub(crate) bandwidth: Option<Bandwidth>,
    #[serde(rename = "cni-args")]
    pub(crate) cni_args: Object,
    /// The gateways that the pod's default routes must go through.
    #[serde(rename = "default-route", deserialize_with = "texts")]
    pub default_route: Option<Vec<IpAddr>>,
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Parses an annotation in either form. An entry without a namespace gets `namespace`.
pub fn parse_networks(text: &str, namespace: &str) -> Result<Vec<Selection>> {
    parse(text, namespace).map(|(selections, _)| selections)
}

/// Also returns the keys that look misspelt.
pub(crate) fn parse(text: &str, namespace: &str) -> Result<(Vec<Selection>, Vec<UnknownKey>)> {
    if text.len() > MAX_BYTES {
        return Err(invalid(format_args!("larger than the limit of {MAX_BYTES} bytes")));
    }
    let (mut selections, mut unknown): (Vec<Selection>, _) = if text.contains(['[', '{', '"']) {
        let value = ferrule_json::parse(text.as_bytes())?;
        check_count(value.as_array().map_or(1, Vec::len))?;
        ferrule_json::from_value_with_unknown(&value)?
    } else {
        // An annotation that was made from a file keeps the file's byte-order mark.
        let items = || {
            text.trim_start_matches('\u{feff}')
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
        };
        check_count(items().count())?;
        (items().map(short_form).collect::<Result<_>>()?, Vec::new())
    };
    for selection in &mut selections {
        selection.complete(namespace)?;
    }
    unknown.retain(|key| key.suggestion.is_some());
    Ok((selections, unknown))
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_NETWORKS {
        return Err(invalid(format_args!(
            "{count} networks are more than the limit of {MAX_NETWORKS}"
        )));
    }
    Ok(())
}

/// `[namespace/]name[@interface]`
fn short_form(item: &str) -> Result<Selection> {
    let (network, interface) = item.split_once('@').unwrap_or((item, ""));
    let (namespace, name) = network.split_once('/').unwrap_or(("", network));
    let interface =
        Some(interface.trim()).filter(|name| !name.is_empty()).map(str::parse).transpose();
    Ok(Selection { interface: interface.map_err(invalid)?, ..Selection::of(namespace, name) })
}

impl Selection {
    /// The MAC address that the pod asks for.
    pub fn requested_mac(&self) -> Option<Mac> {
        self.mac
    }

    /// The IP addresses that the pod asks for.
    pub fn requested_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ips().iter().map(|ip| ip.address)
    }

    /// The fix, if `network` takes its addresses from the pod and this entry gives none.
    pub fn missing_ips(&self, network: &Network) -> Option<String> {
        let is_bare_static = |plugin: &Object| {
            let ipam = ferrule_json::get(plugin, "ipam").and_then(Value::as_object);
            let key = |name| ferrule_json::get(ipam?, name);
            key("type").is_some_and(|kind| kind == "static")
                && key("addresses").is_none_or(|list| list.as_array().is_some_and(Vec::is_empty))
                && ferrule_json::get(plugin, "args").is_none()
        };
        let asks = !self.ips().is_empty() || self.cni_args.contains_key("ips");
        (!asks && network.plugins.iter().any(is_bare_static)).then(|| {
            let entry = format_args!(r#"[{{"name": "{}", "ips": ["192.0.2.5/24"]}}]"#, self.name);
            format!("static IPAM has no address; give one in the pod's annotation, as in {entry}")
        })
    }

    pub(crate) fn of(namespace: &str, name: &str) -> Self {
        Self {
            name: name.trim().to_owned(),
            namespace: namespace.trim().to_owned(),
            ..Self::default()
        }
    }

    fn complete(&mut self, namespace: &str) -> Result<()> {
        self.name = self.name.trim().to_owned();
        self.namespace = Some(self.namespace.trim())
            .filter(|own| !own.is_empty())
            .unwrap_or(namespace)
            .to_owned();
        self.interface = self.interface.take().or(self.old_interface.take());
        check_object_name("namespace", &self.namespace)?;
        check_object_name("network name", &self.name)?;
        if self.cni_args.values().any(|value| depth(value) >= MAX_ARGS_DEPTH) {
            return Err(invalid(format_args!(
                "cni-args of {self} is nested deeper than {MAX_ARGS_DEPTH} levels"
            )));
        }
        Ok(())
    }

    pub(crate) fn ips(&self) -> &[RequestedIp] {
        self.ips.as_deref().unwrap_or_default()
    }
}

/// Admits only what can be a Kubernetes object's name, and so is safe in a URL.
pub(crate) fn check_object_name(kind: &'static str, name: &str) -> Result<()> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(invalid(Invalid::new(
        kind,
        name,
        "use lower-case letters and digits, with '-' or '.' between them",
    )))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A list of texts to parse, in which an empty text is no item.
fn texts<'de, D, T>(deserializer: D) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    let parse = |text: &str| {
        text.parse().map_err(|error| serde::de::Error::custom(format_args!("{text:.64}: {error}")))
    };
    let texts = Vec::<String>::deserialize(deserializer)?;
    let items = texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
    items.map(parse).collect::<Result<_, _>>().map(Some)
}

/// An address, with or without a prefix length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RequestedIp {
    pub(crate) address: IpAddr,
    prefix_len: Option<u8>,
}

impl FromStr for RequestedIp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const RULE: &str = "write an IP address, with or without a prefix length";
        // The standard parser, since ipnet's takes an octet with a leading zero, which may be octal.
        let address = text.split('/').next().unwrap_or_default().parse().map_err(|_| RULE)?;
        let net =
            text.contains('/').then(|| text.parse::<IpNet>()).transpose().map_err(|_| RULE)?;
        Ok(Self { address, prefix_len: net.map(|net| net.prefix_len()) })
    }
}

impl fmt::Display for RequestedIp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)?;
        self.prefix_len.map_or(Ok(()), |length| write!(f, "/{length}"))
    }
}

/// An InfiniBand GUID.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Guid(u64);

impl FromStr for Guid {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.replace([':', '-', '.'], "");
        let well_formed = digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let guid = u64::from_str_radix(&digits, 16).ok().filter(|_| well_formed);
        guid.map(Self).ok_or_else(|| {
            Invalid::new("GUID", text, "write eight octets, such as 02:00:00:00:00:ab:cd:ef")
        })
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_be_bytes().map(|octet| format!("{octet:02x}")).join(":"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PortMapping {
    host_port: NonZeroU16,
    container_port: NonZeroU16,
    #[serde(default)]
    protocol: Protocol,
    #[serde(
        rename = "hostIP",
        default,
        deserialize_with = "empty_as_none",
        skip_serializing_if = "Option::is_none"
    )]
    host_ip: Option<IpAddr>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    #[default]
    #[serde(alias = "")]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Bandwidth {
    ingress_rate: u64,
    ingress_burst: u64,
    egress_rate: u64,
    egress_burst: u64,
}

#[cfg(test)]
mod tests;
