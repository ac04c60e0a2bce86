//! The annotation that tells the cluster what the pod got.

use std::net::IpAddr;

use ferrule_cni::{AddResult, Dns, Interface};
use ferrule_pci::device_info::DeviceInfo;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};

use crate::default_route;

/// Lists a pod's attachments.
pub const NETWORK_STATUS_ANNOTATION: &str = "k8s.v1.cni.cncf.io/network-status";

/// One interface of the pod. The keys and their order are upstream's.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Entry {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    interface: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ips: Vec<IpAddr>,
    #[serde(skip_serializing_if = "String::is_empty")]
    mac: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mtu: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    default: bool,
    dns: Dns,
    #[serde(skip_serializing_if = "Option::is_none")]
    device_info: Option<DeviceInfo>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gateway: Vec<IpAddr>,
    /// The specification's key, which upstream does not write.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    default_route: Vec<IpAddr>,
}

/// What is known of an attachment besides its result.
pub(crate) struct Attached<'a> {
    pub(crate) name: &'a str,
    /// The interface that was asked for, if the pod really has it.
    pub(crate) ifname: &'a dyn Fn() -> Option<String>,
    pub(crate) primary: bool,
    pub(crate) asked_for_default_route: bool,
    pub(crate) device_info: Option<DeviceInfo>,
}

/// An entry for each of the result's interfaces in the pod, or at most one if it names none.
///
/// No interface is made up: from one `net1`, KubeVirt concludes how all of the pod's are named.
pub(crate) fn entries(attached: Attached<'_>, result: &AddResult) -> Vec<Entry> {
    let gateway = default_route::gateways(result);
    let common = Entry {
        name: attached.name.to_owned(),
        dns: result.dns.clone(),
        device_info: attached.device_info,
        default_route: if attached.asked_for_default_route { gateway.clone() } else { Vec::new() },
        gateway,
        ..Entry::default()
    };
    let in_pod: Vec<(usize, &Interface)> = result
        .interfaces
        .iter()
        .enumerate()
        .filter(|(_, interface)| !interface.sandbox.is_empty())
        .collect();
    let Some((&(first, _), &(last, _))) = in_pod.first().zip(in_pod.last()) else {
        let ips: Vec<_> = result.ips.iter().map(|ip| ip.address.addr()).collect();
        let interface = (attached.ifname)().unwrap_or_default();
        // Upstream has an entry for a lone interface on the host.
        if interface.is_empty() && ips.is_empty() && result.interfaces.len() != 1 {
            return Vec::new();
        }
        return vec![Entry { interface, ips, default: attached.primary, ..common }];
    };
    let owner = |index: Option<usize>| {
        index.filter(|&index| index < result.interfaces.len()).unwrap_or(last)
    };
    let mut routed =
        result.ips.iter().filter(|ip| ip.gateway.is_some()).filter_map(|ip| ip.interface);
    let default =
        routed.find(|routed| in_pod.iter().any(|(index, _)| index == routed)).unwrap_or(first);
    let entry = |&(index, interface): &(usize, &Interface)| Entry {
        interface: interface.name.clone(),
        ips: result
            .ips
            .iter()
            .filter(|ip| owner(ip.interface) == index)
            .map(|ip| ip.address.addr())
            .collect(),
        mac: interface.mac.clone(),
        mtu: interface.mtu.filter(|&mtu| mtu != 0),
        default: attached.primary && index == default,
        ..common.clone()
    };
    in_pod.iter().map(entry).collect()
}

/// In upstream's layout, since people read this annotation with grep.
pub(crate) fn render<T: Serialize>(entries: &[T]) -> String {
    let indented = |entry: &T| {
        let mut serializer =
            Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(b"    "));
        entry.serialize(&mut serializer).expect("an entry has only text keys");
        String::from_utf8_lossy(&serializer.into_inner()).into_owned()
    };
    format!("[{}]", entries.iter().map(indented).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(result: Value) -> Vec<Entry> {
        status_with(Some("eth0"), result)
    }

    fn status_with(link: Option<&str>, result: Value) -> Vec<Entry> {
        let attached = Attached {
            name: "n",
            ifname: &|| link.map(Into::into),
            primary: true,
            asked_for_default_route: false,
            device_info: None,
        };
        entries(attached, &AddResult::from_json(&result).unwrap())
    }

    #[test]
    fn addresses_go_to_their_interfaces_in_the_pod_and_one_is_the_default() {
        let entries = status(json!({
            "interfaces": [{"name": "cni0"}, {"name": "a", "sandbox": "/n", "mtu": 1450}, {"name": "b", "sandbox": "/n"},
                {"name": "c", "sandbox": "/n", "mac": "02:00:00:00:00:01"}],
            "ips": [{"address": "10.0.0.1/24", "interface": 0}, {"address": "10.0.0.2/24", "interface": 1},
                {"address": "10.0.0.3/24", "interface": 2, "gateway": "10.0.0.1"}, {"address": "10.0.0.4/24"}],
        }));
        let expected = json!([
            {"name": "n", "interface": "a", "ips": ["10.0.0.2"], "mtu": 1450, "dns": {}},
            {"name": "n", "interface": "b", "ips": ["10.0.0.3"], "default": true, "dns": {}},
            {"name": "n", "interface": "c", "ips": ["10.0.0.4"], "mac": "02:00:00:00:00:01", "dns": {}},
        ]);
        assert_eq!(json!(entries), expected);
    }

    #[test]
    fn an_interface_that_the_pod_lacks_is_not_named() {
        assert_eq!(json!(status_with(None, json!({}))), json!([]));
        let on_host = status_with(None, json!({"interfaces": [{"name": "tap0"}]}));
        assert_eq!(json!(on_host), json!([{"name": "n", "default": true, "dns": {}}]));
    }

    #[test]
    fn a_result_without_interfaces_has_an_entry_and_a_real_gateway() {
        let entries = status(
            json!({"ip4": {"ip": "10.0.0.2/24", "gateway": "10.0.0.1", "routes": [{"dst": "0.0.0.0/0"}]}}),
        );
        let expected = r#"[{
    "name": "n",
    "interface": "eth0",
    "ips": [
        "10.0.0.2"
    ],
    "default": true,
    "dns": {},
    "gateway": [
        "10.0.0.1"
    ]
}]"#;
        assert_eq!(render(&entries), expected);
    }
}
