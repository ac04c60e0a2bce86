//! Attachments, VFs and leases that have outlived their pods. Only what is proven dead is repaired:
//! a leak is better than a duplicate.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use ferrule_cni::Request;
use ferrule_cni::liveness::{self, Evidence, Verdict};
use ferrule_host::DeviceUse;
use ferrule_ipam::{Lease, Store};
use ferrule_link::Netlink;
use ferrule_pci::{PciAddress, Sysfs};

use super::hardware::all_vfs;
use super::report::{Finding, Findings};
use crate::mistakes::Plugin;
use crate::node::Node;
use crate::node::records::{Records, owner_of};

const REPAIR: &str = "ferrule doctor --repair";

/// The folders of leases that the networks name, and for each whether `sriov` uses it.
#[derive(Default)]
pub(super) struct Stores(BTreeMap<PathBuf, bool>);

impl Stores {
    pub(super) fn add(&mut self, plugin: Plugin) {
        let is_sriov = plugin.kind() == "sriov";
        let has_store = match is_sriov {
            true => ferrule_ipam::serves(plugin.ipam()),
            false => plugin.kind() == "flannel" || plugin.ipam() == ferrule_ipam::HOST_LOCAL,
        };
        if has_store && let Ok(request) = Request::from_config(plugin.0) {
            *self.0.entry(Store::of_request(&request).dir().into()).or_default() |= is_sriov;
        }
    }
}

/// `in_use` has the addresses that the API server knows on this node, if it could be asked.
pub(super) async fn check(
    node: &Node,
    stores: Stores,
    in_use: Option<&HashSet<IpAddr>>,
    repair: bool,
) -> Findings {
    let mut findings = attachments(node, repair).await?;
    findings.extend(vfs(&node.sriov.sysfs, &node.records()?)?);
    findings.extend(leases(node, stores, in_use)?);
    Ok(findings)
}

async fn attachments(node: &Node, repair: bool) -> Findings {
    let records = node.records()?;
    let dirs = node.plugin_dirs();
    let mut findings = Vec::new();
    // Containers with a device that is not proven dead, or could not be released.
    let mut alive = BTreeSet::new();
    for (device, dead) in records.devices.iter().zip(node.sriov.are_dead(&records.devices)?) {
        let owner = records.owner_of(device);
        let name =
            device.device.map_or(device.ifname.to_string(), |address| format!("VF {address}"));
        let message = format!("{name} is still recorded for {owner}, whose sandbox is gone");
        let dead = match dead {
            Ok(true) if repair => node.sriov.release_if_dead(device, &dirs).await,
            dead => dead,
        };
        if dead != Ok(true) {
            alive.insert(device.container_id.as_str());
        }
        match dead {
            Ok(true) if repair => {
                findings.push(Finding::repaired(format!("released {name} of {owner}")))
            }
            Ok(true) => findings.push(Finding::problem(message, REPAIR)),
            Ok(false) if device.netns.as_deref().is_none_or(Path::exists) => {}
            Ok(false) => findings.push(Finding::warning(
                format!("{message}, but a process may still use it"),
                "end what is left of the pod; the VF's next pod or a reboot also frees it",
            )),
            Err(error) => findings.push(Finding::problem(
                format!("{name} of {owner}: {error}"),
                format!("mend that, then: {REPAIR}"),
            )),
        }
    }

    let holders = records.devices.iter().filter(|device| device.holds_device);
    let came_back =
        &holders.map(|device| device.container_id.as_str()).collect::<BTreeSet<_>>() - &alive;
    for sandbox in &records.sandboxes {
        let came_back = came_back.contains(sandbox.container_id.as_str());
        let owner = owner_of(sandbox);
        let message = format!("multus still has the networks of {owner}, whose sandbox is gone");
        findings.push(match verdict(node.multus.evidence(sandbox), came_back) {
            Verdict::Live => continue,
            Verdict::Unproven => Finding::warning(
                format!("{message}, but its namespace may live on"),
                format!("have the runtime remove it: crictl rmp {}", sandbox.container_id),
            ),
            Verdict::Dead(_) if !repair => Finding::problem(message, REPAIR),
            Verdict::Dead(_) => match node.multus.release(sandbox.clone(), &dirs).await {
                Ok(()) => Finding::repaired(format!("released the networks of {owner}")),
                Err(error) => Finding::problem(
                    format!("{owner}: {error}"),
                    format!("mend that, then: {REPAIR}"),
                ),
            },
        });
    }
    Ok(findings)
}

/// A VF that has come back with no DEL shows that the sandbox's namespace has ended. One that was
/// returned or passed on shows nothing about the pod's other networks.
fn verdict(sandbox: Evidence, came_back: bool) -> Verdict {
    let device = if came_back { liveness::Device::OnHost } else { liveness::Device::Unseen };
    Evidence { device, ..sandbox }.verdict()
}

/// VFs that no record names, and that yet look used.
fn vfs(sysfs: &Sysfs, records: &Records) -> Findings {
    let delegates = records.sandboxes.iter().flat_map(|sandbox| &sandbox.delegates);
    let mut recorded: BTreeSet<_> = records.devices.iter().filter_map(|it| it.device).collect();
    recorded.extend(delegates.filter_map(|it| it.device.as_ref()?.id.parse::<PciAddress>().ok()));
    let netlink = Netlink::open()?;
    let mut settings = BTreeMap::new();
    let mut findings = Vec::new();
    for vf in all_vfs(sysfs)?.iter().filter(|vf| !recorded.contains(&vf.address())) {
        let address = vf.address();
        if let DeviceUse::InNamespace { .. } | DeviceUse::NoNetdev { .. } = DeviceUse::read(vf)? {
            findings.push(Finding::warning(
                format!("VF {address} is in a network namespace that no record names"),
                "find it with `lsns -t net` or `ip netns`; ending that namespace returns the VF",
            ));
            // It is not free, and its user may depend on its VLAN.
            continue;
        }
        let uplink = vf.pf()?.map(|pf| pf.uplink()).transpose()?.flatten();
        let (Some(pf), Some(index)) = (uplink, vf.vf_index()?) else { continue };
        if !settings.contains_key(&pf) {
            settings.insert(pf.clone(), netlink.vfs(netlink.link_by_name(&pf)?.index)?);
        }
        if let Some(tagged) = settings[&pf].iter().find(|it| it.index == index && it.vlan.id != 0) {
            findings.push(Finding::warning(
                format!(
                    "VF {address} is free but on VLAN {}, which its next pod may inherit",
                    tagged.vlan.id
                ),
                format!("unless that is intended: ip link set {pf} vf {index} vlan 0"),
            ));
        }
    }
    Ok(findings)
}

/// Leases that no record names. They are never repaired, since nothing proves their owner dead.
fn leases(node: &Node, stores: Stores, in_use: Option<&HashSet<IpAddr>>) -> Findings {
    // A pod from before multus has no record, and is known only by its address in the API server.
    let stores = stores.0.into_iter().filter(|&(_, is_sriov)| is_sriov || in_use.is_some());

    // A record is written before its lease and removed after it. So with the leases read first and
    // looked at again last, a pod that starts or ends meanwhile is not taken for a leak.
    let mut leases = Vec::new();
    for (dir, _) in stores {
        let file = |lease: Lease| (dir.join(lease.address.to_string()), lease);
        leases.extend(Store::new(&dir).leases()?.into_iter().map(file));
    }
    let records = node.records()?;
    let sandboxes = records.sandboxes.iter().map(|sandbox| sandbox.container_id.as_str());
    let containers: BTreeSet<_> = sandboxes
        .chain(records.devices.iter().map(|device| device.container_id.as_str()))
        .collect();
    let mut findings = Vec::new();
    for (file, Lease { address, owner }) in leases {
        let container = owner.container_id.as_str();
        if !containers.contains(container)
            && !in_use.is_some_and(|all| all.contains(&address))
            && file.exists()
        {
            findings.push(Finding::warning(
                format!("{address} is leased to container {container:?}, which no record names"),
                format!("if `crictl pods` does not list it, remove {}", file.display()),
            ));
        }
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use base64::prelude::{BASE64_STANDARD, Engine};
    use ferrule_multus::Record;
    use ferrule_pci::fake::{Device, Tree};
    use ferrule_sriov::Summary;
    use serde_json::{Value, json};

    use super::*;

    /// A record of the container `c`, with this much known of its sandbox.
    fn record(sandbox: Value) -> Record {
        let dir = tempfile::tempdir().unwrap();
        let config = BASE64_STANDARD.encode(r#"{"name": "cbr0", "type": "flannel"}"#);
        let text = json!([{"Bytes": config, "ferrule": {"sandbox": sandbox}}]).to_string();
        std::fs::write(dir.path().join("c"), text).unwrap();
        ferrule_multus::Store::new(dir.path()).records().unwrap().remove(0)
    }

    #[test]
    fn a_sandbox_is_gone_only_if_its_record_shows_that() {
        let root = Path::new("/").metadata().unwrap().ino();
        for (sandbox, gone) in [
            (json!({}), false),
            (json!({"netns": "/proc/self/ns/net"}), false),
            (json!({"netns": "/proc/self/ns/net", "netnsInode": 0}), false),
            (json!({"netns": "/"}), false),
            (json!({"netns": "/", "netnsInode": root}), false),
            (json!({"netns": "/", "netnsInode": 0}), true),
            (json!({"netns": "/proc/0/ns/net"}), true),
            (json!({"netns": "/no/such/path"}), true),
            (json!({"netns": "/", "bootId": "earlier"}), true),
            (json!({"bootId": "earlier"}), true),
        ] {
            let verdict = verdict(record(sandbox.clone()).evidence(), false);
            assert_eq!(verdict != Verdict::Live, gone, "{sandbox}");
        }
    }

    #[test]
    fn only_a_reboot_or_a_vf_that_came_back_by_itself_lets_a_sandbox_be_released() {
        let if_it_came_back = [true, false];
        for (sandbox, expected) in [
            (json!({}), if_it_came_back),
            (json!({"netns": "/proc/0/ns/net"}), if_it_came_back),
            (json!({"netns": "/proc/self/ns/net"}), if_it_came_back),
            (json!({"netns": "/", "netnsInode": 0}), if_it_came_back),
            (json!({"netns": "/"}), [false; 2]),
            (json!({"netns": "/", "bootId": "earlier"}), [true; 2]),
            (json!({"bootId": "earlier"}), [true; 2]),
        ] {
            let record = record(sandbox.clone());
            let dead =
                [true, false].map(|came_back| verdict(record.evidence(), came_back).is_dead());
            assert_eq!(dead, expected, "{sandbox}");
        }
    }

    #[test]
    fn a_vf_is_astray_only_if_its_netdev_has_left_and_no_record_names_it() {
        const VF: &str = "0000:01:10.0";
        for (driver, netdev, is_recorded, is_astray) in [
            (Some("igbvf"), None, false, true),
            (Some("igbvf"), Some("in-pod"), false, true),
            (Some("igbvf"), Some("in-pod"), true, false),
            (Some("igbvf"), Some("lo"), false, false),
            (Some("vfio-pci"), None, false, false),
            (None, None, false, false),
        ] {
            let root = tempfile::tempdir().unwrap();
            let tree = Tree::new(root.path());
            let pf = tree.function("0000:01:00.0", 0x8086, 0x10c9);
            let vf = tree.function(VF, 0x8086, 0x10ca).vf_of(&pf);
            let vf = driver.into_iter().fold(vf, Device::driver);
            let vf = netdev.into_iter().fold(vf, Device::netdev);
            if netdev == Some("in-pod") {
                vf.without("net/in-pod");
            }
            let summary = Summary { device: VF.parse().ok(), ..Summary::default() };
            let devices = Vec::from_iter(is_recorded.then_some(summary));
            let found = vfs(&tree.sysfs(), &Records::new(Vec::new(), devices)).unwrap();
            let found = json!(found).to_string();
            assert_eq!(found.contains("no record names"), is_astray, "{driver:?} {netdev:?}");
            assert_eq!(found == "[]", !is_astray, "{found}");
        }
    }
}
