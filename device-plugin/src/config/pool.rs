//! One entry of `resourceList`.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ferrule_json::UnknownKey;
use ferrule_pci::PciAddress;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::selector::{self, Selector, Standing};
use crate::device::{Device, Kind};
use crate::text::excerpt;

const DEFAULT_DAMPING_SECONDS: u16 = 3;
// Kubernetes' limits on the halves of a resource's name.
const MAX_PREFIX: usize = 244;
const MAX_NAME: usize = 63;
/// Its limit on the text of an attribute in a ResourceSlice.
const MAX_ATTRIBUTE: usize = 64;

pub(crate) type Pairs = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pool {
    /// `prefix/name`. Both halves are safe in a file name.
    pub resource: String,
    pub kind: Kind,
    pub selectors: Vec<Selector>,
    pub exclude_topology: bool,
    pub policy: Option<AllocationPolicy>,
    /// Set if health follows the PF's carrier: how long a change must last to count.
    pub carrier_damping: Option<Duration>,
    pub ignore_busy: bool,
    /// The scheduler gives its devices to claims, and the kubelet is not offered them.
    pub is_dra: bool,
    /// The drivers that a claim may have a device bound to.
    pub claim_drivers: Vec<String>,
    /// By `*` or by a PCI address in the kernel's spelling.
    additional_info: Option<BTreeMap<String, Pairs>>,
}

/// How to choose among a pool's free devices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AllocationPolicy {
    /// As few PFs as can be, and the fullest that will do, which keeps others whole.
    Pack,
    /// As many PFs as can be, so that the legs of a bond fail apart.
    Spread,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    // `resource_of` reads these two.
    #[serde(rename = "resourceName")]
    _name: IgnoredAny,
    #[serde(rename = "resourcePrefix")]
    _prefix: IgnoredAny,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    device_type: Option<Kind>,
    selectors: Option<Value>,
    exclude_topology: bool,
    additional_info: Option<BTreeMap<String, Pairs>>,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    allocation_policy: Option<AllocationPolicy>,
    require_carrier: bool,
    carrier_damping_seconds: Option<u16>,
    ignore_busy: bool,
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    allocator: Option<Allocator>,
    claim_drivers: Vec<String>,
}

#[derive(PartialEq)]
enum Allocator {
    DevicePlugin,
    Dra,
}

/// The entry's `prefix/name`, read apart from the rest so that a bad pool is still known by it.
pub(super) fn resource_of(entry: &Value, default_prefix: &str) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Named {
        resource_name: String,
        #[serde(default)]
        resource_prefix: String,
    }
    let Named { resource_name, resource_prefix } = ferrule_json::from_value(entry)?;
    let name = resource_name.trim();
    let prefix =
        Some(resource_prefix.trim()).filter(|prefix| !prefix.is_empty()).unwrap_or(default_prefix);
    ensure!(
        name.len() <= MAX_NAME && is_word(name, "_-"),
        "resourceName {:?} must be up to {MAX_NAME} letters, digits, _ and -, with a letter or digit at each end",
        excerpt(name)
    );
    ensure!(
        prefix.len() <= MAX_PREFIX
            && prefix.split('.').all(|label| is_word(label, "-") && label == label.to_lowercase()),
        "resource prefix {:?} must be a domain name in lower case, such as intel.com",
        excerpt(prefix)
    );
    Ok(format!("{prefix}/{name}"))
}

fn is_word(text: &str, inner: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

impl Pool {
    pub(super) fn parse(
        resource: String,
        entry: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (written, unknown): (Written, _) = ferrule_json::from_value_with_unknown(entry)?;
        let mut misplaced = None;
        for key in unknown.iter().filter(|key| !selector::is_inert(&key.key, &entry[&key.key])) {
            let (note, narrows) = explain(key, &entry[&key.key]);
            warnings.push(format!("ignoring {note}"));
            misplaced = misplaced.or(narrows.then_some(note));
        }
        let kind = written.device_type.unwrap_or(Kind::Net);
        let mut read = |value, place: String| {
            let mut own = Vec::new();
            let selector = Selector::parse(value, kind, misplaced.as_deref(), &mut own);
            warnings.extend(own.iter().map(|warning| format!("{place}: {warning}")));
            selector.context(place)
        };
        let selectors = match &written.selectors {
            None => {
                let near = unknown.iter().find(|key| key.suggestion == Some("selectors"));
                let hint = near.map_or("{} takes every device".into(), ToString::to_string);
                bail!("\"selectors\" is required: {hint}")
            }
            Some(Value::Array(list)) if list.is_empty() => bail!("\"selectors\" is an empty list"),
            Some(Value::Array(list)) => {
                let placed = list.iter().enumerate();
                placed
                    .map(|(at, one)| read(one, format!("selectors[{at}]")))
                    .collect::<Result<_>>()?
            }
            Some(one) => vec![read(one, "selectors".into())?],
        };
        let damping = written.carrier_damping_seconds.unwrap_or(DEFAULT_DAMPING_SECONDS);
        let is_dra = written.allocator == Some(Allocator::Dra);
        let claim_drivers: Vec<_> =
            written.claim_drivers.iter().map(|it| it.trim().to_owned()).collect();
        if is_dra {
            check_for_dra(&resource, kind, &claim_drivers)?;
            warnings.extend(written.allocation_policy.map(|_| {
                "ignoring allocationPolicy, since under DRA the scheduler chooses".to_owned()
            }));
        }
        Ok(Self {
            resource,
            is_dra,
            claim_drivers,
            kind,
            selectors,
            exclude_topology: written.exclude_topology,
            policy: written.allocation_policy,
            carrier_damping: written.require_carrier.then(|| Duration::from_secs(damping.into())),
            ignore_busy: written.ignore_busy,
            additional_info: written.additional_info.map(|info| respell_addresses(info, warnings)),
        })
    }

    pub(crate) fn with_selectors(&self, selectors: Vec<Selector>) -> Self {
        Self { selectors, ..self.clone() }
    }

    /// The first selector that takes the device.
    pub(crate) fn select(&self, device: &Device, standing: Standing) -> Option<&Selector> {
        let takes = |selector: &&Selector| selector.rejection(device, standing).is_none();
        self.selectors.iter().filter(|_| device.kind == self.kind).find(takes)
    }

    /// The device's `additionalInfo`, if the pool has that key.
    pub(crate) fn additional_info(&self, address: PciAddress) -> Option<Pairs> {
        let info = self.additional_info.as_ref()?;
        Some(
            ["*", &address.to_string()]
                .iter()
                .filter_map(|key| info.get(*key).cloned())
                .flatten()
                .collect(),
        )
    }
}

fn check_for_dra(resource: &str, kind: Kind, drivers: &[String]) -> Result<()> {
    ensure!(kind != Kind::Subfunction, "allocator dra does not serve deviceType {kind}");
    ensure!(
        resource.len() <= MAX_ATTRIBUTE,
        "with allocator dra, the prefix, a slash and the name may have {MAX_ATTRIBUTE} characters together"
    );
    match drivers.iter().find(|name| !is_word(name, "_-")) {
        Some(name) => bail!("claimDrivers: {:?} is no driver's name", excerpt(name)),
        None => Ok(()),
    }
}

impl FromStr for Allocator {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_ascii_lowercase() {
            "deviceplugin" => Ok(Self::DevicePlugin),
            "dra" => Ok(Self::Dra),
            _ => Err("expected devicePlugin or dra"),
        }
    }
}

impl FromStr for AllocationPolicy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_ascii_lowercase() {
            "pack" => Ok(Self::Pack),
            "spread" => Ok(Self::Spread),
            _ => Err("expected pack or spread"),
        }
    }
}

/// An unknown key with its likely fix, and whether it was meant to narrow the pool.
fn explain(key: &UnknownKey, value: &Value) -> (String, bool) {
    let kind = value.as_str().and_then(|text| text.trim().parse::<Kind>().ok());
    let path = &key.path;
    match (key.suggestion, selector::filter_like(&key.key)) {
        (Some("deviceType"), _) => (key.to_string(), kind != Some(Kind::Net)),
        (Some("selectors"), _) => (key.to_string(), true),
        // `isRdma` is written for what it grants, and upstream's own chart has it here.
        (_, Some(filter)) if filter.eq_ignore_ascii_case(&key.key) => {
            (format!("\"{path}\", which belongs inside \"selectors\""), filter != "isRdma")
        }
        (_, Some(filter)) => {
            (format!("{key}; did you mean \"{filter}\" inside \"selectors\"?"), filter != "isRdma")
        }
        _ if kind.is_some_and(|kind| kind != Kind::Net) => {
            (format!("{key}; did you mean \"deviceType\"?"), true)
        }
        _ => (key.to_string(), false),
    }
}

fn respell_addresses(
    info: BTreeMap<String, Pairs>,
    warnings: &mut Vec<String>,
) -> BTreeMap<String, Pairs> {
    let respell = |(key, pairs): (String, Pairs)| match key.parse::<PciAddress>() {
        Ok(address) => Some((address.to_string(), pairs)),
        Err(_) if key == "*" => Some((key, pairs)),
        Err(error) => {
            warnings.push(format!("ignoring a key of additionalInfo: {error}"));
            None
        }
    };
    info.into_iter().filter_map(respell).collect()
}
