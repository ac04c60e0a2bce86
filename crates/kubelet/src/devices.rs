use std::collections::BTreeMap;

/// A pod's device ids by resource name. Each list is sorted and has no repeats.
pub type Devices = BTreeMap<String, Vec<String>>;

/// Adds `ids` to a resource. An init container shares its devices with later ones, hence repeats.
pub(crate) fn add_devices(
    devices: &mut Devices,
    resource: String,
    ids: impl IntoIterator<Item = String>,
) {
    let all = devices.entry(resource).or_default();
    all.extend(ids);
    all.sort();
    all.dedup();
}
