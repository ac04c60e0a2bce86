//! One object of a pool's `selectors`: which devices it takes, and what they bring to a container.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use ferrule_json::UnknownKey;
use ferrule_pci::PciAddress;
use serde::Deserialize;
use serde_json::Value;

use super::values::{HexId, Slice};
use crate::device::{Device, Fact, Kind, LinkType, VdpaType};

/// The keys whose value is a list of alternatives.
pub(super) const LISTS: [&str; 11] = [
    "vendors",
    "devices",
    "drivers",
    "pciAddresses",
    "acpiIndexes",
    "pfNames",
    "rootDevices",
    "linkTypes",
    "ddpProfiles",
    "pKeys",
    "auxTypes",
];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    vendors: Vec<HexId>,
    devices: Vec<HexId>,
    drivers: Vec<String>,
    pci_addresses: BTreeSet<PciAddress>,
    acpi_indexes: Vec<String>,
    pf_names: Vec<Slice<String>>,
    root_devices: Vec<Slice<PciAddress>>,
    link_types: Vec<LinkType>,
    ddp_profiles: Vec<String>,
    p_keys: Vec<HexId>,
    aux_types: Vec<AuxType>,
    is_rdma: bool,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    vdpa_type: Option<VdpaType>,
    need_vhost_net: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum AuxType {
    Sf,
}

/// The device nodes that a selector adds to those of the device's driver.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Grants {
    pub rdma: bool,
    pub vdpa: bool,
    pub vhost_net: bool,
}

/// What a device already is to the pool that looks at it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Stranger,
    /// What cannot be seen for now, because it is in a pod or between drivers, counts as a match.
    /// So the device stays put.
    Member,
    /// A pod has it and may have given it another driver, as Kata does. Nothing that comes with
    /// the driver counts.
    Held,
}

/// Whether an unknown key can be ignored safely: it is a remark, or it asks for nothing.
pub(super) fn is_inert(key: &str, value: &Value) -> bool {
    let word = key.trim_matches(['_', '$']).to_ascii_lowercase();
    let is_remark =
        key.starts_with(['/', '#']) || matches!(&*word, "comment" | "description" | "note");
    is_remark
        || matches!(value, Value::Null | Value::Bool(false))
        || value.as_array().is_some_and(Vec::is_empty)
}

/// The filter that a key is, or nearly is.
pub(super) fn filter_like(key: &str) -> Option<&'static str> {
    let mut filters = LISTS.into_iter().chain(["isRdma", "vdpaType"]);
    let probe = Value::from_iter([(key, Value::Bool(false))]);
    let near = ferrule_json::from_value_with_unknown::<Selector>(&probe).ok();
    let near = near.and_then(|(_, unknown)| unknown.first()?.suggestion);
    filters.find(|filter| filter.eq_ignore_ascii_case(near.unwrap_or(key)))
}

impl Selector {
    /// As in Go, a key that is unknown or is for another kind of device is ignored, though with a
    /// warning. `misplaced` says that a filter stands beside the selectors and not in them.
    pub(super) fn parse(
        value: &Value,
        kind: Kind,
        misplaced: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        ensure!(value.is_object(), "expected an object");
        let (mut selector, mut unknown): (Self, _) = ferrule_json::from_value_with_unknown(value)?;
        unknown.retain(|key| !is_inert(&key.key, &value[&key.key]));
        let explain = |key: &UnknownKey| match key.suggestion {
            Some(_) => key.to_string(),
            None => format!(
                "{key}; the selectors are {}, isRdma, vdpaType and needVhostNet",
                LISTS.join(", ")
            ),
        };
        let mut ignored: Vec<_> = unknown.iter().map(explain).collect();
        let mut own = value.as_object().cloned().unwrap_or_default();
        while let Some(key) = selector.foreign_key(kind) {
            ignored.push(format!("\"{key}\", which does not apply to deviceType {kind}"));
            ferrule_json::remove(&mut own, key);
            selector = ferrule_json::from_value(&own.clone().into())?;
        }
        // With its only filter lost, the pool would hand every device of the node to its tenants.
        let takes_all =
            selector == Self { need_vhost_net: selector.need_vhost_net, ..Self::default() };
        if let Some(lost) = ignored.first().map(String::as_str).or(misplaced).filter(|_| takes_all)
        {
            bail!("{lost}; without it the pool would take every device");
        }
        warnings.extend(ignored.iter().map(|key| format!("ignoring {key}")));
        ensure!(
            !selector.is_rdma || selector.vdpa_type.is_none(),
            "isRdma and vdpaType exclude each other"
        );
        ensure!(
            kind != Kind::Subfunction || !selector.aux_types.is_empty(),
            "deviceType {kind} needs \"auxTypes\": [\"sf\"]"
        );
        selector.need_vhost_net &= kind != Kind::Accelerator;
        for text in selector
            .drivers
            .iter_mut()
            .chain(&mut selector.acpi_indexes)
            .chain(&mut selector.ddp_profiles)
        {
            *text = text.trim().to_owned();
        }
        Ok(selector)
    }

    /// Takes these VFs of a PF.
    pub(crate) fn of_vfs(pf: PciAddress, indexes: &BTreeSet<u32>, grants: Grants) -> Self {
        Self {
            root_devices: vec![Slice::of(pf, indexes)],
            is_rdma: grants.rdma,
            need_vhost_net: grants.vhost_net,
            ..Self::default()
        }
    }

    fn foreign_key(&self, kind: Kind) -> Option<&'static str> {
        use Kind::{Accelerator, Net, Subfunction};
        let keys: [(_, _, &[Kind]); 10] = [
            ("pciAddresses", !self.pci_addresses.is_empty(), &[Net, Accelerator]),
            ("acpiIndexes", !self.acpi_indexes.is_empty(), &[Net]),
            ("pfNames", !self.pf_names.is_empty(), &[Net, Subfunction]),
            ("rootDevices", !self.root_devices.is_empty(), &[Net, Subfunction]),
            ("linkTypes", !self.link_types.is_empty(), &[Net, Subfunction]),
            ("ddpProfiles", !self.ddp_profiles.is_empty(), &[Net]),
            ("pKeys", !self.p_keys.is_empty(), &[Net]),
            ("auxTypes", !self.aux_types.is_empty(), &[Subfunction]),
            ("isRdma", self.is_rdma, &[Net, Subfunction]),
            ("vdpaType", self.vdpa_type.is_some(), &[Net]),
        ];
        keys.iter().find(|(_, used, kinds)| *used && !kinds.contains(&kind)).map(|&(key, ..)| key)
    }

    pub(crate) fn grants(&self) -> Grants {
        Grants {
            rdma: self.is_rdma,
            vdpa: self.vdpa_type.is_some(),
            vhost_net: self.need_vhost_net,
        }
    }

    /// Whether the device's profile, which is costly to read, is all that could keep it out.
    pub(crate) fn needs_ddp_profile(&self, device: &Device) -> bool {
        !self.ddp_profiles.is_empty() && self.rejection(device, Standing::Member).is_none()
    }

    /// The key, or the rule, that keeps the device out; `None` if it is taken.
    pub(crate) fn rejection(&self, device: &Device, standing: Standing) -> Option<&'static str> {
        let (incumbent, is_held) = (standing != Standing::Stranger, standing == Standing::Held);
        let port = device.port.as_deref();
        let named = self.pci_addresses.contains(&device.address());
        let driver = device.wiring.driver.as_ref().map_or(Fact::Hidden, Fact::Is);
        let on_named_pf = |slice: &Slice<String>| {
            let name = port.and_then(|port| port.name.as_deref());
            name.is_some_and(|name| name.eq_ignore_ascii_case(&slice.pf)) && slice.has(device.index)
        };
        let on_root_device = |slice: &Slice<PciAddress>| {
            port.is_some_and(|port| port.address == slice.pf) && slice.has(device.index)
        };
        let checks = [
            ("vendors", allows(&self.vendors, |id| id.0 == device.vendor)),
            ("devices", allows(&self.devices, |id| id.0 == device.model)),
            ("drivers", is_held || allows(&self.drivers, |name| driver.is(&name, incumbent))),
            ("pciAddresses", self.pci_addresses.is_empty() || named),
            (
                "acpiIndexes",
                allows(&self.acpi_indexes, |index| device.acpi_index.as_ref() == Some(index)),
            ),
            ("pfNames", allows(&self.pf_names, on_named_pf)),
            ("rootDevices", allows(&self.root_devices, on_root_device)),
            (
                "linkTypes",
                is_held || allows(&self.link_types, |kind| device.link_type.is(kind, incumbent)),
            ),
            (
                "ddpProfiles",
                allows(&self.ddp_profiles, |name| device.ddp_profile.is(name, incumbent)),
            ),
            ("pKeys", is_held || allows(&self.p_keys, |key| device.pkey().is(&key.0, incumbent))),
            ("isRdma", is_held || !self.is_rdma || device.wiring.rdma.is_some()),
            (
                "vdpaType",
                is_held || self.vdpa_type.is_none() || self.vdpa_type == device.vdpa_type(),
            ),
            ("it has no driver", device.wiring.driver.is_some() || incumbent),
            ("it is a PF with VFs", !device.has_vfs),
            ("it carries the default route", !device.is_uplink || named),
        ];
        checks.iter().find(|(_, passed)| !passed).map(|&(reason, _)| reason)
    }
}

/// An empty list filters nothing.
fn allows<T>(alternatives: &[T], matches: impl Fn(&T) -> bool) -> bool {
    alternatives.is_empty() || alternatives.iter().any(matches)
}
