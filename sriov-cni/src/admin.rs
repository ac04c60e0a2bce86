//! Attachments, as an operator's tool lists and releases them.

use std::collections::HashSet;
use std::net::IpAddr;
use std::path::PathBuf;

use ferrule_cni::log::Log;
use ferrule_cni::{Error, Mac};
use ferrule_ipam::{Lease, Store};
use ferrule_pci::PciAddress;
use serde::Serialize;

use crate::Sriov;
use crate::attachment::cleanup;
use crate::context::Node;
use crate::ipam::{self, PLUGIN_DEADLINE};
use crate::store::State;
use crate::store::record::{self, Record};

/// One attachment, from its record.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The record's file, `<container>-<ifname>`.
    pub file: String,
    /// The pod's sandbox.
    #[serde(rename = "containerID")]
    pub container_id: String,
    /// The interface's name in the pod.
    pub ifname: String,
    /// The config's name; empty if it has none.
    pub network: String,
    /// `namespace/name`. The Go plugin does not record it.
    pub pod: Option<String>,
    /// The namespace's path.
    pub netns: Option<PathBuf>,
    /// The PCI function. A virtual link that `pfOnly` moved has none.
    pub device: Option<PciAddress>,
    /// The netdev's name on the host; empty under a userspace driver.
    pub host_ifname: String,
    /// The PF's netdev, if the device is a VF of one.
    pub pf: Option<String>,
    /// The VF's number.
    pub vf: Option<u32>,
    /// The VLAN that the config set.
    pub vlan: Option<u32>,
    /// The interface's MAC.
    pub mac: Option<Mac>,
    /// Its addresses. For the Go plugin's records, those in host-local's default folder.
    pub addresses: Vec<IpAddr>,
    /// Whether the device is still this attachment's, and not returned or a later pod's.
    pub holds_device: bool,
    /// Whether the Go plugin made it.
    pub written_by_go: bool,
}

/// Those calls that judge or release need the host's network namespace, and its namespace paths
/// at the same places.
impl Sriov {
    /// Every attachment that has a readable record, ours or the Go plugin's.
    pub fn attachments(&self) -> Result<Vec<Summary>, Error> {
        let node = self.node(&[])?;
        node.state.records()?.iter().map(|record| summary(&node, record)).collect()
    }

    /// Whether the attachment is provably over. One that a call is at work on is not.
    pub fn is_dead(&self, attachment: &Summary) -> Result<bool, Error> {
        let node = self.node(&[])?;
        let Some(record) = node.state.load(&attachment.file)?.whole() else { return Ok(false) };
        let Some(lock) = node.state.lock_if_free(&record.device())? else { return Ok(false) };
        node.state
            .reload(&record, lock)?
            .map_or(Ok(false), |(record, _lock)| cleanup::is_dead(&node, &record))
    }

    /// Releases the attachment if it [is dead](Self::is_dead), and says whether it did.
    /// IPAM plugins are looked for in `cni_path`, then where ADD found them.
    pub async fn release_if_dead(
        &self,
        attachment: &Summary,
        cni_path: &[PathBuf],
    ) -> Result<bool, Error> {
        let node = self.node(cni_path)?;
        let Some(record) = node.state.load(&attachment.file)?.whole() else { return Ok(false) };
        cleanup::release_if(&node, &record, PLUGIN_DEADLINE, |record| {
            cleanup::is_dead(&node, record)
        })
        .await
    }

    /// Releases the attachment as DEL would, even from a running pod.
    pub async fn release(&self, attachment: &Summary, cni_path: &[PathBuf]) -> Result<(), Error> {
        let node = self.node(cni_path)?;
        let Some(record) = node.state.load(&attachment.file)?.whole() else { return Ok(()) };
        let Some((record, lock)) =
            node.state.reload(&record, node.state.lock(&record.device())?)?
        else {
            return Ok(());
        };
        cleanup::release_other(&node, &record, &lock, PLUGIN_DEADLINE).await
    }

    /// The stores that records have leases in.
    pub fn stores(&self) -> Result<Vec<Store>, Error> {
        let node = self.node(&[])?;
        let mut stores: Vec<_> =
            node.state.records()?.iter().filter_map(|record| ipam::store(&node, record)).collect();
        stores.sort_by(|a, b| a.dir().cmp(b.dir()));
        stores.dedup();
        Ok(stores)
    }

    /// The leases in `store` that no record names. Nothing proves them dead: another plugin may share the store.
    pub fn unrecorded_leases(&self, store: &Store) -> Result<Vec<Lease>, Error> {
        // A record is written before its lease and deleted after it, so this order, with a second
        // look at what is left, reports no attachment that merely came or went meanwhile.
        let mut leases = store.leases()?;
        let files: HashSet<_> =
            State::new(&self.state_dir).records()?.into_iter().map(|record| record.file).collect();
        leases.retain(|Lease { address, owner }| {
            !files.contains(&format!("{}-{}", owner.container_id, owner.ifname))
                && store.holder(*address).ok().is_none_or(|now| now.as_ref() == Some(owner))
        });
        Ok(leases)
    }

    fn node<'a>(&'a self, cni_path: &'a [PathBuf]) -> Result<Node<'a>, Error> {
        Node::open(self, Log::off(), None, cni_path)
    }
}

fn summary(node: &Node, record: &Record) -> Result<Summary, Error> {
    let owner = record.attachment().as_ref().map(record::owner).unwrap_or_default();
    let holds_device = !record.predates(&node.boot_id) && node.state.is_holder(record)?;
    let reported = record.result().and_then(|result| result.interfaces.first()?.mac.parse().ok());
    Ok(Summary {
        file: record.file.clone(),
        container_id: owner.container_id,
        ifname: owner.ifname,
        network: record.name.as_ref().map(ToString::to_string).unwrap_or_default(),
        pod: record.ferrule.as_ref().and_then(|ours| ours.pod.clone()),
        netns: match &record.ferrule {
            Some(ours) => Some(ours.netns.clone()),
            None => node.state.allocation(&record.device())?.filter(|_| holds_device),
        },
        device: record.device_id,
        host_ifname: record.original.host_ifname.clone(),
        pf: record.vf.map(|_| record.master.clone()),
        vf: record.vf,
        vlan: record.vlan,
        mac: reported.or(record.mac).or(record.original.effective_mac),
        addresses: ipam::addresses(node, record)?,
        holds_device,
        written_by_go: record.ferrule.is_none(),
    })
}
