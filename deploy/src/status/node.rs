//! This node's VFs. The records and the kubelet say whose one is; the kernel says what it is like.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ferrule_cni::Mac;
use ferrule_kubelet::{Checkpoint, ClaimRecord, ClaimStore, Devices, KubeletDir, PodResources};
use ferrule_link::{Link, Netlink, Netns};
use ferrule_pci::Function;
use ferrule_sriov::Summary;

use super::row::Row;
use crate::node::Node;
use crate::node::records::Records;

const KUBELET_DEADLINE: Duration = Duration::from_secs(2);

pub(super) async fn rows(node: &Node) -> Result<Vec<Row>> {
    let netlink = Netlink::open()?;
    let links = netlink.links()?;
    let mut rows = Vec::new();
    for function in node.sriov.sysfs.functions()? {
        if function.num_vfs()? > 0 {
            rows.extend(vfs_of(&function, &netlink, &links)?);
        }
    }
    let records = node.records()?;
    let places: HashMap<_, _> = rows.iter().filter_map(|row| row.device).zip(0..).collect();
    for attachment in &records.devices {
        let held = attachment.device.filter(|_| attachment.holds_device);
        // A whole PF, a VF inside a VM or a former owner's record gets a row of its own.
        let index = held.and_then(|device| places.get(&device).copied()).unwrap_or_else(|| {
            let device = attachment.device;
            let driver = device.and_then(|at| node.sriov.sysfs.function(at).ok()?.driver().ok()?);
            rows.push(Row { device, driver, ..Row::default() });
            rows.len() - 1
        });
        rows[index].attach(attachment, &records);
    }
    add_pools(&mut rows, &node.config.kubelet_dir()).await;
    add_claims(&mut rows, &ClaimStore::new(&node.config.kubelet_dir()));
    Ok(rows)
}

/// What cannot be read is for `doctor` to report.
fn add_claims(rows: &mut [Row], store: &ClaimStore) {
    let offers = store.offers().unwrap_or_default();
    let records: Vec<_> = store.records().into_iter().flatten().flatten().collect();
    let held: HashMap<_, _> = records
        .iter()
        .flat_map(|record| record.devices.iter().map(move |it| (&it.id, (record, it))))
        .collect();
    for row in rows {
        let id = row.device.map(|device| device.to_string()).unwrap_or_default();
        if let Some((ClaimRecord { namespace, name, pod, .. }, device)) = held.get(&id) {
            (row.pool, row.claim, row.free) =
                (Some(device.resource.clone()), Some(name.clone()), false);
            row.pod.get_or_insert_with(|| format!("{namespace}/{pod}"));
        } else if let Some(offer) = offers.get(&id).filter(|offer| offer.published) {
            (row.pool, row.free) = (Some(offer.resource.clone()), row.container.is_none());
        }
    }
}

/// On a node with no kubelet, no VF is in a pool.
async fn add_pools(rows: &mut [Row], kubelet: &KubeletDir) {
    let Ok((checkpoint, offered)) = Checkpoint::read_with_offered(&kubelet.checkpoint()) else {
        return;
    };
    // The checkpoint keeps pods that have ended, and has no names.
    let pods: Vec<_> =
        match PodResources::new(kubelet.pod_resources_socket(), KUBELET_DEADLINE).list().await {
            Ok(pods) => pods
                .into_iter()
                .map(|pod| (Some(format!("{}/{}", pod.namespace, pod.name)), pod.devices))
                .collect(),
            Err(_) => checkpoint.pods.into_values().map(|devices| (None, devices)).collect(),
        };
    let pools: HashMap<_, _> = by_id(&offered).collect();
    let held: HashMap<_, _> = pods
        .iter()
        .flat_map(|(pod, devices)| by_id(devices).map(move |(id, pool)| (id, (pool, pod))))
        .collect();
    for row in rows {
        let id = row.device.map(|device| device.to_string()).unwrap_or_default();
        let (pool, pod) = held.get(&id).copied().unzip();
        row.free = pool.is_none() && row.container.is_none() && pools.contains_key(&id);
        row.pool = pool.or(pools.get(&id).copied()).cloned();
        row.pod = row.pod.take().or(pod.cloned().flatten());
    }
}

fn by_id(devices: &Devices) -> impl Iterator<Item = (&String, &String)> {
    devices.iter().flat_map(|(resource, ids)| ids.iter().map(move |id| (id, resource)))
}

fn vfs_of(pf: &Function, netlink: &Netlink, links: &[Link]) -> Result<Vec<Row>> {
    let link = |name: Option<&String>| links.iter().find(|link| Some(&link.name) == name);
    let uplink = pf.uplink()?;
    let settings = link(uplink.as_ref()).map(|link| netlink.vfs(link.index)).transpose()?;
    let row = |(index, vf): (u32, Function)| {
        let setting = settings.iter().flatten().find(|setting| setting.index == index);
        let netdev = link(vf.netdevs()?.first());
        let administrative = setting.map(|setting| Mac(setting.mac)).filter(|mac| !mac.is_zero());
        Ok(Row {
            device: Some(vf.address()),
            pf: Some(uplink.clone().unwrap_or_else(|| pf.address().to_string())),
            vf: Some(index),
            driver: vf.driver()?,
            interface: netdev.map(|link| link.name.clone()),
            vlan: setting.map(|setting| setting.vlan.id).filter(|id| *id != 0),
            mac: netdev.and_then(|link| link.mac).map(Mac).or(administrative),
            ..Row::default()
        })
    };
    (0..).zip(pf.vfs()?).map(row).collect()
}

impl Row {
    fn attach(&mut self, attachment: &Summary, records: &Records) {
        let ifname = attachment.ifname.as_str();
        let mut delegates = records.sandbox_of(attachment).into_iter().flat_map(|it| &it.delegates);
        let definition = delegates.find(|delegate| delegate.ifname.as_str() == ifname);
        self.pod = records.pod_of(attachment);
        self.container = Some(attachment.container_id.clone());
        self.network = definition
            .map(|delegate| delegate.name.clone())
            .or_else(|| Some(attachment.network.clone()).filter(|name| !name.is_empty()));
        // A former owner's path may be another pod's by now.
        let netns = attachment.netns.as_deref().filter(|_| attachment.holds_device);
        let recorded = || attachment.addresses.iter().map(ToString::to_string).collect();
        match netns.and_then(|netns| in_pod(netns, ifname).ok()) {
            Some((mac, addresses)) => {
                (self.interface, self.mac, self.addresses) = (Some(ifname.into()), mac, addresses)
            }
            // A VF with a userspace driver has no netdev to ask.
            None if netns.is_some()
                && attachment.host_ifname.is_empty()
                && self.driver.is_some() =>
            {
                (self.interface, self.addresses) = (Some(ifname.into()), recorded())
            }
            // The pod has lost its interface, but its addresses are still taken.
            None => (self.interface, self.addresses) = (None, recorded()),
        }
    }
}

fn in_pod(netns: &Path, ifname: &str) -> Result<(Option<Mac>, Vec<String>)> {
    let netlink = Netlink::open_in(&Netns::open(netns)?)?;
    let link = netlink.link_by_name(ifname)?;
    let is_automatic =
        |address| matches!(address, std::net::IpAddr::V6(v6) if v6.is_unicast_link_local());
    let addresses = netlink.addresses()?.into_iter();
    let addresses =
        addresses.filter(|it| it.link == link.index && !is_automatic(it.address.addr()));
    Ok((link.mac.map(Mac), addresses.map(|it| it.address.to_string()).collect()))
}
