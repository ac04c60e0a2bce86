//! One entry of `policies`: the `spec` of sriov-network-operator's SriovNetworkNodePolicy.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use ferrule_json::empty_as_none;
use ferrule_pci::PciAddress;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::pool::Pool;
use super::selector::{Grants, is_inert};
use super::values::{HexId, Slice};
use crate::device::LinkType;

const WEAKEST: u8 = 99;
/// The least that Ethernet takes.
const MIN_MTU: u32 = 68;
/// These mean in a policy what they mean in a pool.
const POOL_KEYS: [&str; 6] = [
    "excludeTopology",
    "allocationPolicy",
    "requireCarrier",
    "carrierDampingSeconds",
    "allocator",
    "claimDrivers",
];
/// The operator's fields that are not supported, each with what to do instead.
const UNSUPPORTED: [(&str, &str); 3] = [
    ("vdpaType", "make the vDPA devices yourself, and select them in resourceList"),
    ("bridge", "set the bridge up on the node"),
    ("netFilter", "a VM's VFs need no policy; select them in resourceList"),
];

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Policy {
    /// Its place in the list.
    pub index: usize,
    /// Its pool, still with no device.
    pub pool: Pool,
    pub grants: Grants,
    pub node_selector: Labels,
    pub nics: NicSelector,
    pub num_vfs: u32,
    /// The lower number wins.
    pub priority: u8,
    pub mtu: Option<u32>,
    pub driver: Driver,
    pub link_type: Option<LinkType>,
    pub switchdev: Option<bool>,
    pub externally_managed: bool,
}

/// An entry that cannot be used.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct BadPolicy {
    pub index: usize,
    pub resource: String,
    pub fault: String,
    pub priority: u8,
    /// None if that is unreadable too.
    pub(super) nics: Option<NicSelector>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    Kernel,
    Vfio,
}

/// What a PF is selected by.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Nic {
    pub address: PciAddress,
    pub vendor: u16,
    pub model: u16,
    /// Its netdev's name, and then its alternative names.
    pub names: Vec<String>,
    pub total_vfs: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NicSelector {
    #[serde(deserialize_with = "empty_as_none")]
    vendor: Option<HexId>,
    #[serde(rename = "deviceID", deserialize_with = "empty_as_none")]
    model: Option<HexId>,
    root_devices: Vec<PciAddress>,
    pf_names: Vec<Slice<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    #[serde(rename = "resourceName")]
    _name: IgnoredAny,
    #[serde(rename = "resourcePrefix")]
    _prefix: IgnoredAny,
    node_selector: Labels,
    nic_selector: NicSelector,
    num_vfs: Option<u16>,
    priority: Option<u8>,
    mtu: u32,
    #[serde(deserialize_with = "empty_as_none")]
    device_type: Option<Driver>,
    is_rdma: bool,
    need_vhost_net: bool,
    link_type: String,
    e_switch_mode: String,
    externally_managed: bool,
}

impl Policy {
    /// Unlike a pool it may have no unknown key, since it would change the card without that key.
    pub(super) fn parse(index: usize, resource: String, entry: &Value) -> Result<Self> {
        let (mut own, mut pool) =
            (entry.as_object().cloned().unwrap_or_default(), json!({"selectors": {}}));
        for key in POOL_KEYS {
            pool[key] = ferrule_json::get(&own, key).cloned().into();
            ferrule_json::remove(&mut own, key);
        }
        let pool = Pool::parse(resource, &pool, &mut Vec::new())?.with_selectors(Vec::new());
        let own = Value::from(own);
        let (written, unknown): (Written, _) = ferrule_json::from_value_with_unknown(&own)?;
        for key in unknown {
            let value = key
                .path
                .split('.')
                .try_fold(&own, |at, key| ferrule_json::get(at.as_object()?, key));
            if value.is_some_and(|it| is_inert(&key.key, it) || it == "" || *it == json!({})) {
                continue;
            }
            match UNSUPPORTED.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key.key)) {
                Some((name, fix)) => bail!("{name} is not supported: {fix}"),
                None => bail!("{key}"),
            }
        }
        let Some(num_vfs) = written.num_vfs else { bail!("\"numVfs\" is required") };
        let policy = Self {
            index,
            pool,
            grants: Grants {
                rdma: written.is_rdma,
                vhost_net: written.need_vhost_net,
                vdpa: false,
            },
            node_selector: written.node_selector,
            nics: written.nic_selector,
            num_vfs: num_vfs.into(),
            priority: written.priority.unwrap_or(WEAKEST),
            mtu: Some(written.mtu).filter(|&mtu| mtu != 0),
            driver: written.device_type.unwrap_or(Driver::Kernel),
            link_type: one_of(
                "linkType",
                &written.link_type,
                [("eth", LinkType::Ether), ("ib", LinkType::Infiniband)],
            )?,
            switchdev: one_of(
                "eSwitchMode",
                &written.e_switch_mode,
                [("legacy", false), ("switchdev", true)],
            )?,
            externally_managed: written.externally_managed,
        };
        policy.check().map(|()| policy)
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.nics != NicSelector::default(),
            "nicSelector needs pfNames, rootDevices, vendor or deviceID"
        );
        ensure!(self.priority <= WEAKEST, "priority must be from 0 to {WEAKEST}");
        ensure!(self.mtu.is_none_or(|mtu| mtu >= MIN_MTU), "mtu must be at least {MIN_MTU}");
        ensure!(
            !self.grants.rdma || self.driver == Driver::Kernel,
            "a VF on vfio-pci has no RDMA device; remove isRdma, or use deviceType netdevice"
        );
        match self.nics.pf_names.iter().filter_map(Slice::last).max() {
            Some(last) if last >= self.num_vfs => {
                bail!("pfNames names VF {last}, so numVfs must be at least {}", u64::from(last) + 1)
            }
            _ => Ok(()),
        }
    }

    /// The numbers of the VFs that it wants of a PF with these names.
    pub(crate) fn vfs(&self, names: &[String]) -> BTreeSet<u32> {
        let slices: Vec<_> = self.nics.slices(names).collect();
        let wants = |index| slices.is_empty() || slices.iter().any(|it| it.has(Some(index)));
        (0..self.num_vfs).filter(|&index| wants(index)).collect()
    }

    /// Whether both want one VF, with equal right, wherever either applies.
    pub(super) fn always_overlaps(&self, other: &Self) -> bool {
        let apart_from_names = |it: &Self| NicSelector { pf_names: Vec::new(), ..it.nics.clone() };
        let overlaps = |names: &[String]| !self.vfs(names).is_disjoint(&other.vfs(names));
        let shared = |slice: &Slice<String>| {
            let name = std::slice::from_ref(&slice.pf);
            other.nics.slices(name).next().is_some() && overlaps(name)
        };
        (self.priority, &self.node_selector) == (other.priority, &other.node_selector)
            && apart_from_names(self) == apart_from_names(other)
            && (self.nics.pf_names.iter().any(shared)
                || self.nics.pf_names.is_empty() && other.nics.pf_names.is_empty() && overlaps(&[]))
    }
}

impl BadPolicy {
    pub(super) fn new(index: usize, resource: String, entry: &Value, fault: String) -> Self {
        let field = |key| ferrule_json::get(entry.as_object()?, key);
        let nics = field("nicSelector").and_then(|it| ferrule_json::from_value(it).ok());
        let priority =
            field("priority").map_or(WEAKEST, |it| ferrule_json::from_value(it).unwrap_or(0));
        Self { index, resource, fault, priority, nics }
    }

    pub(crate) fn may_mean(&self, nic: &Nic) -> bool {
        self.nics.as_ref().is_none_or(|nics| nics.selects(nic))
    }
}

impl NicSelector {
    /// A port that cannot have VFs is selected only by its name or its address.
    pub(crate) fn selects(&self, nic: &Nic) -> bool {
        let is_named = !self.pf_names.is_empty() || !self.root_devices.is_empty();
        (is_named || nic.total_vfs > 0)
            && self.vendor.is_none_or(|id| id.0 == nic.vendor)
            && self.model.is_none_or(|id| id.0 == nic.model)
            && (self.root_devices.is_empty() || self.root_devices.contains(&nic.address))
            && (self.pf_names.is_empty() || self.slices(&nic.names).next().is_some())
    }

    fn slices(&self, names: &[String]) -> impl Iterator<Item = &Slice<String>> {
        self.pf_names.iter().filter(|it| names.iter().any(|name| name.eq_ignore_ascii_case(&it.pf)))
    }
}

fn one_of<T: Copy>(key: &str, text: &str, choices: [(&str, T); 2]) -> Result<Option<T>> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    let [(first, _), (second, _)] = choices;
    ensure!(chosen.is_some() || text.is_empty(), "{key} must be {first} or {second}");
    Ok(chosen.map(|&(_, value)| value))
}

impl FromStr for Driver {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_ascii_lowercase() {
            "netdevice" => Ok(Self::Kernel),
            "vfio-pci" => Ok(Self::Vfio),
            _ => Err("expected netdevice or vfio-pci"),
        }
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kernel => "the kernel's driver",
            Self::Vfio => "vfio-pci",
        })
    }
}
