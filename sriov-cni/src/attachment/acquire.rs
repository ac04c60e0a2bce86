//! From a config's selector to a device that is locked, clean and fit to be given away.

use std::path::Path;

use ferrule_cni::{Code, Error};
use ferrule_ipam::Lock;
use ferrule_link::Link;
use ferrule_pci::{Function, device_info};

use crate::attachment::cleanup::{self, BYSTANDER_DEADLINE};
use crate::config::Selector;
use crate::context::{Node, Step, found, invalid};
use crate::device::eligibility::{SURVEY, Survey, allocated, check_unused};
use crate::device::locate::{self, Place};
use crate::device::pf::Port;
use crate::store::record::{Device, Record};

/// A device that no attachment holds. Others are kept from it for as long as this lives.
pub(crate) struct Claim {
    pub device: Device,
    pub lock: Lock,
    pub port: Option<Port>,
    /// None under a userspace driver.
    pub link: Option<Link>,
    /// The function's other netdevs.
    pub siblings: Vec<String>,
    /// The records of all other devices, which had to be read to find this one's.
    pub bystanders: Vec<Record>,
}

/// `netns` is the path of the namespace that asks.
pub(crate) async fn claim(
    node: &Node<'_>,
    selector: &Selector,
    netns: &Path,
) -> Result<Claim, Error> {
    match selector {
        Selector::Function(address) => {
            claim_function(node, &node.sriov.sysfs.function(*address).step(SURVEY)?, netns).await
        }
        Selector::Link(master) => claim_link(node, master, netns).await,
        Selector::VfOf { master, vf } => claim_vf_of(node, master, *vf, netns).await,
    }
}

async fn claim_function(
    node: &Node<'_>,
    function: &Function,
    netns: &Path,
) -> Result<Claim, Error> {
    let lock = node.state.lock(&Device::Function(function.address()))?;
    claim_locked(node, function, lock, netns).await
}

async fn claim_locked(
    node: &Node<'_>,
    function: &Function,
    lock: Lock,
    netns: &Path,
) -> Result<Claim, Error> {
    let device = Device::Function(function.address());
    let bystanders = vacate(node, &device, &lock, netns).await?;
    Ok(Claim::new(device, lock, Survey::of_function(node, function)?, bystanders))
}

async fn claim_link(node: &Node<'_>, master: &str, netns: &Path) -> Result<Claim, Error> {
    let look =
        || found(node.host.link_by_name(master)).step(format_args!("find master {master:?}"));
    let device = match look()? {
        Some(link) => device_of(node, &link),
        // A pod has it, or had it and left it destroyed or under another name.
        None => {
            let mut records = node.state.records()?.into_iter();
            let lent = records.find(|record| {
                (record.vf.is_none() && record.master == master)
                    || record.original.host_ifname == master
            });
            lent.ok_or_else(|| no_master(master))?.device()
        }
    };
    let lock = node.state.lock(&device)?;
    let bystanders = vacate(node, &device, &lock, netns).await?;
    let link = look()?.ok_or_else(|| no_master(master))?;
    let survey = Survey::of_link(node, &device, link)?;
    Ok(Claim::new(device, lock, survey, bystanders))
}

pub(crate) fn device_of(node: &Node, link: &Link) -> Device {
    locate::pci_address(&node.host, link)
        .map_or_else(|| Device::Link(link.name.clone()), Device::Function)
}

fn no_master(master: &str) -> Error {
    invalid(format_args!("master {master:?} does not exist on this node"))
}

/// The VFs of `master`, each at the position of its number.
pub(crate) fn vfs_of(node: &Node, master: &str) -> Result<Vec<Function>, Error> {
    let link =
        found(node.host.link_by_name(master)).step(SURVEY)?.ok_or_else(|| no_master(master))?;
    let pf = node.sriov.sysfs.function_of_netdev(&link.name).step(SURVEY)?;
    let vfs = pf.map(|pf| pf.vfs()).transpose().step(SURVEY)?.unwrap_or_default();
    if vfs.is_empty() {
        return Err(invalid(format_args!(
            "master {master} has no VFs; make some, or set \"pfOnly\" to move the link itself"
        )));
    }
    Ok(vfs)
}

/// The functions that the device plugin offers. The kubelet may give one away at any moment.
pub(crate) fn is_kubelets(node: &Node) -> Result<impl Fn(&Function) -> bool + use<>, Error> {
    let offered = device_info::plugin_files(&node.sriov.device_info_dir)
        .step("list the device plugin's VFs")?;
    Ok(move |vf: &Function| offered.iter().any(|(address, _)| *address == vf.address()))
}

async fn claim_vf_of(
    node: &Node<'_>,
    master: &str,
    number: Option<u32>,
    netns: &Path,
) -> Result<Claim, Error> {
    let (vfs, is_kubelets) = (vfs_of(node, master)?, is_kubelets(node)?);
    if let Some(number) = number {
        let vf = numbered(master, &vfs, number, is_kubelets)?;
        return claim_function(node, vf, netns).await.and_then(|claim| claim.unless_used(node));
    }
    for vf in vfs.iter().filter(|vf| !is_kubelets(vf)) {
        if vf.netdevs().step(SURVEY)?.len() == 1
            && let Some(lock) = node.state.lock_if_free(&Device::Function(vf.address()))?
        {
            match claim_locked(node, vf, lock, netns)
                .await
                .and_then(|claim| claim.unless_used(node))
            {
                Ok(claim) => return Ok(claim),
                Err(error) => {
                    node.log.debug(format_args!("passing over {}: {error}", vf.address()))
                }
            }
        }
    }
    Err(no_free_vf(master, &vfs, is_kubelets))
}

/// The VF that a config asks for by its number.
pub(crate) fn numbered<'a>(
    master: &str,
    vfs: &'a [Function],
    number: u32,
    is_kubelets: impl Fn(&Function) -> bool,
) -> Result<&'a Function, Error> {
    match vfs.get(number as usize) {
        None => {
            Err(invalid(format_args!("master {master} has no VF {number}: it has {}", vfs.len())))
        }
        Some(vf) if is_kubelets(vf) => Err(invalid(format_args!(
            "VF {number} of {master} is in a device plugin's pool; request it as a resource, or choose another"
        ))),
        Some(vf) => Ok(vf),
    }
}

pub(crate) fn no_free_vf(
    master: &str,
    vfs: &[Function],
    is_kubelets: impl Fn(&Function) -> bool,
) -> Error {
    let (all, pooled) = (vfs.len(), vfs.iter().filter(|vf| is_kubelets(vf)).count());
    let message = format_args!(
        "master {master} has no free VF: of its {all}, {pooled} are in a device plugin's pools and the rest are in use"
    );
    Error::new(Code::TRY_AGAIN, message)
}

impl Claim {
    fn new(device: Device, lock: Lock, survey: Survey, bystanders: Vec<Record>) -> Self {
        let Survey { port, link, siblings } = survey;
        Self { device, lock, port, link, siblings, bystanders }
    }

    fn unless_used(self, node: &Node) -> Result<Self, Error> {
        self.link.as_ref().map_or(Ok(()), |link| check_unused(node, link, None)).map(|()| self)
    }
}

/// Releases the device's former attachments, or fails if one lives. Returns all other records.
async fn vacate(
    node: &Node<'_>,
    device: &Device,
    lock: &Lock,
    netns: &Path,
) -> Result<Vec<Record>, Error> {
    let (formers, others): (Vec<_>, _) =
        node.state.records()?.into_iter().partition(|record| record.device() == *device);
    for former in &formers {
        node.state.mend_allocation(former, None)?;
        let holds = node.state.is_holder(former)? && !former.predates(&node.boot_id);
        if holds && !gives_way(node, former, netns)? {
            let pod = former.ferrule.as_ref().and_then(|ours| ours.pod.as_ref());
            return Err(allocated(
                device,
                &pod.map_or_else(|| former.file.clone(), |pod| format!("pod {pod}")),
            ));
        }
        if holds
            || former.is_unfinished()
            || would_pass_for_holder(node, former, netns)?
            || cleanup::is_dead(node, former)?
        {
            match cleanup::release_other(node, former, lock, BYSTANDER_DEADLINE).await {
                Err(error) if node.state.is_holder(former)? => return Err(error),
                // The device is clean, and its former address is no concern of the new pod's.
                Err(error) => node.log.warning(error),
                Ok(()) => {}
            }
        }
    }
    Ok(others)
}

/// A DEL that was killed late leaves a record with no allocation. If the new pod's namespace has the
/// same path, that record's repeated DEL would take the new allocation for its own.
fn would_pass_for_holder(node: &Node, former: &Record, netns: &Path) -> Result<bool, Error> {
    let same_path = former.ferrule.as_ref().is_some_and(|ours| ours.netns == netns);
    Ok(same_path && !matches!(locate::locate(node, former)?, Place::Pod(..)))
}

/// Whether the device's holder is over, given that a new pod has been assigned the device.
fn gives_way(node: &Node, holder: &Record, netns: &Path) -> Result<bool, Error> {
    if holder.is_unfinished() {
        return Ok(true);
    }
    if locate::pod_netns(node, holder)?.is_some() {
        // A path and even an inode can be used again, but then the netdev is not behind them.
        let same_path = node.state.allocation(&holder.device())?.is_some_and(|path| path == netns);
        return Ok(same_path
            && matches!(
                locate::locate_patiently(node, holder)?,
                Place::Host(_) | Place::Destroyed
            ));
    }
    Ok(match locate::locate_patiently(node, holder)? {
        Place::NoNetdev => true,
        place => cleanup::proves_death(&place, holder),
    })
}
