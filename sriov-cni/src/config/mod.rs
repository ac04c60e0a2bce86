//! A network's config, in today's dialect and that of 2018.

pub(crate) mod differences;
pub(crate) mod ipam;
pub(crate) mod log;
pub(crate) mod options;
pub(crate) mod validate;

use std::str::FromStr;
use std::time::Duration;

use ferrule_cni::{Args, Dns, Mac, Request};
use ferrule_json::{UnknownKey, empty_as_none};
use ferrule_link::{VfLinkState, VfVlan, VlanProtocol};
use ferrule_pci::PciAddress;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Error, Result};
use options::Options;

const MAX_VLAN: u32 = 4094;
const MAX_QOS: u32 = 7;
/// What IPv4 needs (RFC 791).
const MIN_MTU: u32 = 68;
/// The kubelet stops a sandbox within a few seconds of its containers, also on a busy node.
const RELEASE_SECONDS: u8 = 15;

/// How the config names its device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Selector {
    /// `deviceID`.
    Function(PciAddress),
    /// `master`: this VF of it, or any that is free.
    VfOf { master: String, vf: Option<u32> },
    /// `master` with `pfOnly`: the link itself.
    Link(String),
}

#[derive(Debug)]
pub(crate) struct Config {
    /// GC and STATUS are sent a config to which no device has been added.
    pub selector: Option<Selector>,
    pub options: Options,
    /// The 2018 dialect's `dns`, which replaces IPAM's.
    pub dns: Option<Dns>,
    /// How long ADD waits for the DEL of the device's last pod.
    pub release_timeout: Duration,
    /// IPv6 addresses are not checked for duplicates.
    pub skip_dad: bool,
    pub near_misses: Vec<UnknownKey>,
}

impl Config {
    pub(crate) fn read(request: &Request) -> Result<Self> {
        let selector = Selector::read(request)?;
        let (mut keys, mut near_misses): (Keys, _) =
            ferrule_json::from_value_with_unknown(&request.config)?;
        near_misses.retain(|key| key.suggestion.is_some());
        let mut dns = None;
        if matches!(selector, Some(Selector::VfOf { .. } | Selector::Link(_))) {
            keys.vlan = argument(&request.args, "VLAN")?.filter(|&id| id != 0).or(keys.vlan);
            let read = keys.dns.as_ref().map(ferrule_json::from_value).transpose();
            dns = read.map_err(|error| Error::Config(format!("dns: {error}")))?;
        }
        let options = Options {
            vlan: keys.vlan()?,
            mac: keys.runtime_config.mac.or(argument(&request.args, "MAC")?).or(keys.mac),
            min_tx_rate: keys.min_tx_rate,
            max_tx_rate: keys.max_tx_rate,
            spoofchk: keys.spoofchk,
            trust: keys.trust,
            link_state: keys.link_state.map(|state| match state {
                LinkState::Auto => VfLinkState::Auto,
                LinkState::Enable => VfLinkState::Enable,
                LinkState::Disable => VfLinkState::Disable,
            }),
            mtu: keys.mtu.filter(|&mtu| mtu != 0),
        };
        validate(&options)?;
        let dns = dns.filter(|dns| *dns != Dns::default());
        let release_timeout =
            Duration::from_secs(keys.release_timeout.unwrap_or(RELEASE_SECONDS).into());
        Ok(Self { selector, options, dns, release_timeout, skip_dad: keys.skip_dad, near_misses })
    }

    /// The error for a config that names no device.
    pub(crate) fn no_device(&self) -> Error {
        let message = "VF pci addr is required, but the config has neither \"deviceID\" nor \"master\"; \
                       give the network's definition the annotation k8s.v1.cni.cncf.io/resourceName, \
                       and request that resource in the pod";
        self.near_misses.iter().fold(Error::Config(message.into()), Error::and)
    }
}

impl Selector {
    /// Reads only the keys that name the device, so that DEL gets past a fault in any other.
    pub(crate) fn read(request: &Request) -> Result<Option<Self>> {
        let keys: DeviceKeys = ferrule_json::from_value(&request.config)?;
        Ok(match (keys.device_id.or(keys.runtime_config.device_id), keys.master) {
            (Some(address), _) => Some(Self::Function(address)),
            (None, Some(master)) if keys.pf_only => Some(Self::Link(master)),
            // In that dialect 0 has always meant "any".
            (None, Some(master)) => Some(Self::VfOf {
                master,
                vf: argument(&request.args, "VF")?.or(keys.vf).filter(|&vf| vf != 0),
            }),
            (None, None) => None,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    #[serde(rename = "vlanQoS")]
    vlan_qos: Option<u32>,
    vlan: Option<u32>,
    #[serde(deserialize_with = "word")]
    vlan_proto: Option<Protocol>,
    #[serde(deserialize_with = "empty_as_none")]
    mac: Option<Mac>,
    #[serde(deserialize_with = "word")]
    spoofchk: Option<bool>,
    #[serde(deserialize_with = "word")]
    trust: Option<bool>,
    #[serde(rename = "link_state", deserialize_with = "word")]
    link_state: Option<LinkState>,
    #[serde(rename = "min_tx_rate")]
    min_tx_rate: Option<u32>,
    #[serde(rename = "max_tx_rate")]
    max_tx_rate: Option<u32>,
    mtu: Option<u32>,
    release_timeout: Option<u8>,
    skip_dad: bool,
    runtime_config: RuntimeMac,
    dns: Option<Value>,
    // Read elsewhere, and named here so that a near miss of them is noticed too.
    #[serde(rename = "deviceID")]
    _device_id: IgnoredAny,
    #[serde(rename = "master")]
    _master: IgnoredAny,
    #[serde(rename = "pfOnly")]
    _pf_only: IgnoredAny,
    #[serde(rename = "ipam")]
    _ipam: IgnoredAny,
    #[serde(rename = "logLevel")]
    _log_level: IgnoredAny,
    #[serde(rename = "logFile")]
    _log_file: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuntimeMac {
    #[serde(deserialize_with = "empty_as_none")]
    mac: Option<Mac>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceKeys {
    #[serde(rename = "deviceID", deserialize_with = "empty_as_none")]
    device_id: Option<PciAddress>,
    #[serde(deserialize_with = "empty_as_none")]
    master: Option<String>,
    pf_only: bool,
    vf: Option<u32>,
    runtime_config: RuntimeDevice,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuntimeDevice {
    #[serde(rename = "deviceID", deserialize_with = "empty_as_none")]
    device_id: Option<PciAddress>,
}

#[derive(Clone, Copy, Deserialize)]
enum Protocol {
    #[serde(rename = "802.1q")]
    Dot1Q,
    #[serde(rename = "802.1ad")]
    Dot1Ad,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LinkState {
    Auto,
    Enable,
    Disable,
}

/// A value that is a string to Go, for which `""` means unset.
fn word<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text: Option<String> = empty_as_none(deserializer)?;
    text.map(|text| ferrule_json::from_value(&text.into()).map_err(serde::de::Error::custom))
        .transpose()
}

fn argument<T: FromStr<Err: std::fmt::Display>>(args: &Args, key: &str) -> Result<Option<T>> {
    let bad = |error| Error::Environment(format!("CNI_ARGS: {key}: {error}"));
    args.get(key).map(|text| text.trim().parse().map_err(bad)).transpose()
}

impl Keys {
    fn vlan(&self) -> Result<Option<VfVlan>> {
        let Some(id) = self.vlan else {
            return match (self.vlan_qos, self.vlan_proto) {
                (None, None) => Ok(None),
                (Some(_), _) => Err(Error::Config("vlanQoS needs \"vlan\"".into())),
                (_, Some(_)) => Err(Error::Config("vlanProto needs \"vlan\"".into())),
            };
        };
        let protocol = match self.vlan_proto {
            None | Some(Protocol::Dot1Q) => VlanProtocol::Dot1Q,
            Some(Protocol::Dot1Ad) => VlanProtocol::Dot1Ad,
        };
        let vlan = VfVlan { id, qos: self.vlan_qos.unwrap_or(0), protocol };
        let fault = match vlan {
            VfVlan { id, .. } if id > MAX_VLAN => {
                format!("vlan {id} is invalid: it must be in the range 0-{MAX_VLAN}")
            }
            VfVlan { qos, .. } if qos > MAX_QOS => {
                format!("vlanQoS {qos} is invalid: it must be in the range 0-{MAX_QOS}")
            }
            VfVlan { id: 0, .. } if vlan != VfVlan::default() => {
                "vlan 0 means no tag, so it can have neither a vlanQoS nor vlanProto 802.1ad".into()
            }
            _ => return Ok(Some(vlan)),
        };
        Err(Error::Config(fault))
    }
}

fn validate(options: &Options) -> Result<()> {
    let fault = match *options {
        Options { mac: Some(mac), .. } if mac.is_zero() || mac.is_multicast() => {
            format!("mac {mac} is zero or multicast, so no interface can have it")
        }
        Options { min_tx_rate: Some(min), max_tx_rate: Some(max @ 1..), .. } if min > max => {
            format!("min_tx_rate {min} is above max_tx_rate {max}")
        }
        Options { mtu: Some(mtu @ ..MIN_MTU), .. } => format!("mtu {mtu} is below {MIN_MTU}"),
        _ => return Ok(()),
    };
    Err(Error::Config(fault))
}

#[cfg(test)]
mod tests {
    use ferrule_cni::Code;
    use ferrule_link::VfSetting;
    use serde_json::json;

    use super::*;

    fn read(config: Value, args: &str) -> Result<Config, ferrule_cni::Error> {
        let request = Request { args: args.parse().unwrap(), ..Request::from_config(config)? };
        Ok(Config::read(&request)?)
    }

    #[test]
    fn what_people_plainly_mean_is_read_as_the_clean_config() {
        let clean = json!({
            "deviceID": "0000:3b:0a.1", "vlan": 100, "vlanQoS": 3, "vlanProto": "802.1ad", "mac": "02:00:00:ab:cd:ef",
            "spoofchk": "on", "trust": "off", "link_state": "enable", "max_tx_rate": 10,
        });
        let typed = json!({
            "DeviceId": "3B:0A.1", "VLAN": "100", "vlanQos": 3.0, "vlanProto": "802.1AD", "MAC": "0200.00AB.CDEF",
            "spoofChk": "ON", "trust": false, "link_state": " Enable", "max_tx_rate": "10", "min_tx_rate": null,
            "master": "ignored", "pfOnly": true, "mtu": 0,
        });
        let [clean, typed] = [clean, typed].map(|config| read(config, "VLAN=7;VF=2").unwrap());
        assert_eq!((&typed.selector, typed.options), (&clean.selector, clean.options));
        let vlan = VfVlan { id: 100, qos: 3, protocol: VlanProtocol::Dot1Ad };
        let expected = [
            VfSetting::Vlan(vlan),
            VfSetting::Mac([2, 0, 0, 0xab, 0xcd, 0xef]),
            VfSetting::Rate { min: 0, max: 10 },
            VfSetting::SpoofCheck(true),
            VfSetting::Trust(false),
            VfSetting::LinkState(VfLinkState::Enable),
        ];
        assert_eq!(clean.options.settings(), expected);

        let blank = json!({"deviceID": "", "mac": "", "trust": "", "spoofchk": "", "link_state": "", "runtimeConfig": {"mac": ""}});
        assert_eq!(read(blank, "MAC=").unwrap().options, Options::default());
    }

    #[test]
    fn the_2018_dialect_takes_its_vf_and_vlan_from_the_arguments_first() {
        for (args, vf, vlan) in
            [("", Some(3), 5), ("VF=1;VLAN=7", Some(1), 7), ("VF=0;VLAN=0", None, 5)]
        {
            let config = read(json!({"master": "eth1", "vf": 3, "vlan": 5}), args).unwrap();
            assert_eq!(config.selector, Some(Selector::VfOf { master: "eth1".into(), vf }));
            assert_eq!(config.options.vlan.unwrap().id, vlan);
        }
    }

    #[test]
    fn a_wrong_value_is_named() {
        let cases = [
            (json!({"vlan": 4095}), "vlan 4095 is invalid"),
            (json!({"vlan": -1}), "vlan: expected 0 to"),
            (json!({"vlan": 1, "vlanQoS": 8}), "vlanQoS 8 is invalid"),
            (json!({"vlanQoS": 0}), "vlanQoS needs \"vlan\""),
            (json!({"vlanProto": "802.1q"}), "vlanProto needs \"vlan\""),
            (json!({"vlan": 0, "vlanProto": "802.1ad"}), "vlan 0 means no tag"),
            (json!({"vlan": 1, "vlanProto": "qinq"}), "vlanProto: expected one of 802.1q, 802.1ad"),
            (json!({"trust": "enabled"}), "trust: expected true or false"),
            (json!({"link_state": "up"}), "link_state: expected one of auto, enable, disable"),
            (json!({"mac": "01:00:5e:00:00:01"}), "mac 01:00:5e:00:00:01 is zero or multicast"),
            (json!({"min_tx_rate": 9, "max_tx_rate": 8}), "min_tx_rate 9 is above"),
            (json!({"mtu": 9}), "mtu 9 is below 68"),
            (json!({"deviceID": "../../x"}), "deviceID: "),
        ];
        for (config, start) in cases {
            let error = read(config, "").unwrap_err();
            assert!(
                error.code() == Code::INVALID_CONFIG && error.to_string().starts_with(start),
                "{error}"
            );
        }
        assert_eq!(read(json!({}), "MAC=x").unwrap_err().code(), Code::INVALID_ENVIRONMENT);
    }

    #[test]
    fn only_near_misses_are_reported() {
        let config = json!({
            "cniVersion": "1.0.0", "name": "n", "type": "sriov", "capabilities": {}, "args": {}, "prevResult": {}, "pciBusID": "",
            "vf": 1, "runtimeConfig": {"ips": [], "deviceID": ""}, "linkState": "auto", "device_id": "x", "vlanId": 5,
        });
        let suggestions: Vec<_> =
            read(config, "").unwrap().near_misses.iter().filter_map(|key| key.suggestion).collect();
        assert_eq!(suggestions, ["link_state", "deviceID", "vlan"]);
    }
}
