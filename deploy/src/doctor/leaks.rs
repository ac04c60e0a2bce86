//! Attachments, VFs and leases that have outlived their pods. Only what is proven dead is repaired:
//! a leak is better than a duplicate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ferrule_cni::Request;
use ferrule_ipam::Store;
use ferrule_link::Netlink;
use ferrule_pci::is_userspace_driver;

use super::cluster::Cluster;
use super::hardware::all_vfs;
use super::networks::Known;
use super::report::{Finding, Findings};
use crate::api::Pod;
use crate::node::{Node, Records, holds, owner, pod_name};

const REPAIR: &str = "ferrule doctor --repair";

pub(super) async fn check(
    node: &Node,
    networks: &[Known],
    cluster: Option<&Cluster>,
    node_name: &str,
    repair: bool,
) -> Findings {
    let mut findings = attachments(node, repair).await?;
    let pods = match cluster {
        Some(cluster) => cluster.pods_on(node_name).await.ok(),
        None => None,
    };
    let records = node.records()?;
    findings.extend(vfs(node, &records)?);
    findings.extend(leases(&records, networks, pods.as_deref())?);
    Ok(findings)
}

async fn attachments(node: &Node, repair: bool) -> Findings {
    let records = node.records()?;
    let dirs = node.plugin_dirs();
    let mut findings = Vec::new();
    // Containers with a device that is not proven dead, or could not be released.
    let mut alive = BTreeSet::new();
    for device in &records.devices {
        let owner = owner(records.pod_of(device), device.container_id.as_str());
        let name =
            device.device.map_or(device.ifname.to_string(), |address| format!("VF {address}"));
        let message = format!("{name} is still recorded for {owner}, whose sandbox is gone");
        let dead = match repair {
            true => node.sriov.release_if_dead(device, &dirs).await,
            false => node.sriov.is_dead(device),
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

    for sandbox in records.sandboxes.iter().filter(|sandbox| sandbox.live_netns().is_none()) {
        let owner = owner(pod_name(sandbox), sandbox.container_id.as_str());
        let message = format!("multus still has the networks of {owner}, whose sandbox is gone");
        // A namespace can outlive its path. A VF that has come back from it shows that it has not.
        let proven = sandbox.is_from_earlier_boot()
            || records.devices.iter().any(|device| holds(sandbox, device))
                && !alive.contains(sandbox.container_id.as_str());
        findings.push(match (proven, repair) {
            (false, _) => Finding::warning(
                format!("{message}, but its namespace may live on"),
                format!("have the runtime remove it: crictl rmp {}", sandbox.container_id),
            ),
            (true, false) => Finding::problem(message, REPAIR),
            (true, true) => match node.multus.release(sandbox.clone(), &dirs).await {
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

/// VFs that no record names, and that yet look used.
fn vfs(node: &Node, records: &Records) -> Findings {
    let delegates = records.sandboxes.iter().flat_map(|sandbox| &sandbox.delegates);
    let mut recorded: BTreeSet<_> = records.devices.iter().filter_map(|it| it.device).collect();
    recorded.extend(
        delegates.filter_map(|it| it.device.as_ref()?.id.parse::<ferrule_pci::PciAddress>().ok()),
    );
    let netlink = Netlink::open()?;
    let mut settings = BTreeMap::new();
    let mut findings = Vec::new();
    for vf in all_vfs(&node.sriov.sysfs)?.iter().filter(|vf| !recorded.contains(&vf.address())) {
        let address = vf.address();
        if vf.driver()?.is_some_and(|name| !is_userspace_driver(&name)) && vf.netdevs()?.is_empty()
        {
            findings.push(Finding::warning(
                format!("VF {address} is in a network namespace that no record names"),
                "find it with `lsns -t net` or `ip netns`; ending that namespace returns the VF",
            ));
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
fn leases(records: &Records, networks: &[Known], pods: Option<&[Pod]>) -> Findings {
    // A pod from before multus has no record, and is known only by its address in the API server.
    let plugins = networks.iter().flat_map(Known::plugins).filter(|plugin| match plugin.kind() {
        "sriov" => ferrule_ipam::serves(plugin.ipam()),
        kind => pods.is_some() && (kind == "flannel" || plugin.ipam() == ferrule_ipam::HOST_LOCAL),
    });
    let requests = plugins.flat_map(|plugin| Request::from_config(plugin.0.into()));
    let stores: BTreeSet<PathBuf> =
        requests.map(|request| Store::of_request(&request).dir().into()).collect();

    let sandboxes = records.sandboxes.iter().map(|sandbox| sandbox.container_id.as_str());
    let containers: BTreeSet<_> = sandboxes
        .chain(records.devices.iter().map(|device| device.container_id.as_str()))
        .collect();
    let addresses = pods.into_iter().flatten().flat_map(|pod| &pod.status.addresses);
    let addresses: BTreeSet<_> = addresses.map(|address| address.ip).collect();
    let mut findings = Vec::new();
    for dir in stores {
        for lease in Store::new(&dir).leases()? {
            let container = lease.owner.container_id.as_str();
            if !containers.contains(container) && !addresses.contains(&lease.address) {
                let file = dir.join(lease.address.to_string());
                findings.push(Finding::warning(
                    format!(
                        "{} is leased to container {container:?}, which no record names",
                        lease.address
                    ),
                    format!("if `crictl pods` does not list it, remove {}", file.display()),
                ));
            }
        }
    }
    Ok(findings)
}
