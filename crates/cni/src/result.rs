//! The result of ADD, held in the newest form and written in any.

use std::net::IpAddr;

use ferrule_json::empty_as_none;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Code, Error, Version};

/// What an ADD made.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AddResult {
    /// Interfaces, on the host and in the container.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<Interface>,
    /// Addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ips: Vec<IpConfig>,
    /// Routes in the container.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    /// Resolver settings.
    pub dns: Dns,
}

/// An interface in a result. Empty text means unset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    /// Its name.
    pub name: String,
    /// Its hardware address, which need not be Ethernet's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub mac: String,
    /// Its MTU; from 1.0.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u32>,
    /// The container's namespace; empty for an interface on the host.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub sandbox: String,
    /// The socket of a userspace interface; from 1.0.0.
    #[serde(rename = "socketPath", skip_serializing_if = "String::is_empty")]
    pub socket_path: String,
    /// The PCI address of its device; from 1.0.0.
    #[serde(rename = "pciID", skip_serializing_if = "String::is_empty")]
    pub pci_id: String,
}

/// An address in a result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IpConfig {
    /// An index into [`AddResult::interfaces`].
    #[serde(default, deserialize_with = "index", skip_serializing_if = "Option::is_none")]
    pub interface: Option<usize>,
    /// The address, with its subnet's prefix length.
    pub address: IpNet,
    /// The subnet's gateway.
    #[serde(default, deserialize_with = "empty_as_none", skip_serializing_if = "Option::is_none")]
    pub gateway: Option<IpAddr>,
}

/// Older plugins write -1 for no interface.
fn index<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    Ok(Option::<i64>::deserialize(deserializer)?.and_then(|index| index.try_into().ok()))
}

/// A route in a result or an IPAM config.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The destination.
    pub dst: IpNet,
    /// The next hop; without one, the gateway of an address of the same family.
    #[serde(default, deserialize_with = "empty_as_none", skip_serializing_if = "Option::is_none")]
    pub gw: Option<IpAddr>,
    /// The path's MTU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u32>,
    /// The TCP segment size to advertise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advmss: Option<u32>,
    /// The metric.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u32>,
    /// The routing table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<u32>,
    /// The kernel's scope number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<u8>,
}

impl Route {
    /// A route with no options.
    pub fn new(dst: IpNet, gw: Option<IpAddr>) -> Self {
        Self { dst, gw, mtu: None, advmss: None, priority: None, table: None, scope: None }
    }
}

/// Resolver settings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dns {
    /// Servers, by priority.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nameservers: Vec<String>,
    /// The local domain.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub domain: String,
    /// Search domains.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub search: Vec<String>,
    /// Resolver options.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

/// A result before 0.3.0: at most one address of each family, with its routes.
#[derive(Deserialize)]
struct Families {
    ip4: Option<Family>,
    ip6: Option<Family>,
}

#[derive(Serialize, Deserialize)]
struct Family {
    ip: IpNet,
    #[serde(default, deserialize_with = "empty_as_none", skip_serializing_if = "Option::is_none")]
    gateway: Option<IpAddr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    routes: Vec<Route>,
}

impl AddResult {
    /// Reads a plugin's output.
    pub fn from_slice(text: &[u8]) -> Result<Self, Error> {
        Self::from_json(&ferrule_json::parse(text).map_err(undecodable)?)
    }

    /// Reads a result of any version. Its shape decides, since plugins mislabel or omit `cniVersion`.
    pub fn from_json(value: &Value) -> Result<Self, Error> {
        let mut result: Self = ferrule_json::from_value(value).map_err(undecodable)?;
        if result.ips.is_empty() {
            let Families { ip4, ip6 } = ferrule_json::from_value(value).map_err(undecodable)?;
            for Family { ip, gateway, routes } in ip4.into_iter().chain(ip6) {
                result.ips.push(IpConfig { interface: None, address: ip, gateway });
                result.routes.extend(routes);
            }
        }
        Ok(result)
    }

    /// The result in the form of `version`, without what that form cannot hold.
    pub fn to_json(&self, version: Version) -> Value {
        let mut value = match version {
            Version::V0_1_0 | Version::V0_2_0 => self.by_family(),
            Version::V0_3_0 | Version::V0_3_1 | Version::V0_4_0 => self.with_ip_versions(),
            Version::V1_0_0 | Version::V1_1_0 => json!(self),
        };
        if let Value::Object(object) = &mut value {
            object.shift_insert(0, "cniVersion".to_owned(), json!(version));
        }
        value
    }

    fn by_family(&self) -> Value {
        let mut value = json!({});
        for (key, v4) in [("ip4", true), ("ip6", false)] {
            if let Some(ip) = self.ips.iter().find(|ip| ip.address.addr().is_ipv4() == v4) {
                let routes = self
                    .routes
                    .iter()
                    .filter(|route| route.dst.addr().is_ipv4() == v4)
                    .cloned()
                    .collect();
                value[key] = json!(Family { ip: ip.address, gateway: ip.gateway, routes });
            }
        }
        value["dns"] = json!(self.dns);
        value
    }

    fn with_ip_versions(&self) -> Value {
        let interfaces = self.interfaces.iter().cloned();
        let interfaces = interfaces.map(|Interface { name, mac, sandbox, .. }| Interface {
            name,
            mac,
            sandbox,
            ..Interface::default()
        });
        let mut value = json!(Self { interfaces: interfaces.collect(), ..self.clone() });
        for (index, ip) in self.ips.iter().enumerate() {
            value["ips"][index]["version"] =
                json!(if ip.address.addr().is_ipv4() { "4" } else { "6" });
        }
        value
    }
}

fn undecodable(error: ferrule_json::Error) -> Error {
    Error::new(Code::DECODE, format_args!("cannot decode the result: {error}"))
}
