//! Real PFs: reading them, and carrying out a step. All of it may block for as long as a driver does.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use backon::{BlockingRetryable, ConstantBuilder};
use ferrule_host::{DeviceUse, LinkUses};
use ferrule_link::{Link, LinkChange, Netlink};
use ferrule_pci::{Function, PciAddress, Sysfs, is_vfio_driver};

use super::pf::{Pf, PfLink, Setup, Vf};
use super::report::Wait;
use super::steps::{Card, Step};
use crate::config::{Driver, Nic, Policy};
use crate::device::{LinkType, Usage};
use crate::node::{NETWORK_CLASS, current_usage};

/// Half a minute: udev loads a VF's driver, that makes the netdev, and udev renames it.
const NETDEV_WAIT: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(300);

/// The PFs that some policy selects. Those that are `busy` are not read again.
pub(super) fn survey(sysfs: &Sysfs, policies: &[Policy], mut busy: Vec<Pf>) -> Result<Vec<Pf>> {
    let links = Netlink::open().and_then(|host| host.links()).context("cannot list the links")?;
    let links: HashMap<_, _> = links.into_iter().map(|link| (link.name.clone(), link)).collect();
    for function in sysfs.functions()? {
        if busy.iter().all(|pf| pf.nic.address != function.address()) {
            match read_pf(&function, &links, policies) {
                // It was removed while it was read.
                Err(_) if sysfs.function(function.address()).is_err() => {}
                pf => busy.extend(pf?),
            }
        }
    }
    busy.sort_by_key(|pf| pf.nic.address);
    Ok(busy)
}

fn read_pf(
    function: &Function,
    links: &HashMap<String, Link>,
    policies: &[Policy],
) -> Result<Option<Pf>> {
    if function.pf()?.is_some() || function.class()? != NETWORK_CLASS {
        return Ok(None);
    }
    let (address, name) = (function.address(), function.uplink()?);
    let link = name.as_ref().and_then(|name| links.get(name));
    let nic = Nic {
        address,
        vendor: function.vendor_id()?,
        model: function.device_id()?,
        names: name
            .into_iter()
            .chain(link.into_iter().flat_map(|it| it.altnames.clone()))
            .collect(),
        total_vfs: function.total_vfs()?,
    };
    let own: Vec<_> = policies.iter().filter(|policy| policy.nics.selects(&nic)).collect();
    if own.is_empty() {
        return Ok(None);
    }
    let asks_mode = own.iter().any(|policy| policy.switchdev.is_some());
    let read_vf = |vf: &Function| {
        let found = DeviceUse::read(vf)?;
        let mtu = found.netdevs().first().and_then(|name| links.get(name)).map(|link| link.mtu);
        anyhow::Ok(Vf { id: vf.address().to_string(), driver: driver_of(&found), mtu })
    };
    Ok(Some(Pf {
        nic,
        link: link.map(|link| PfLink {
            mtu: link.mtu,
            max_mtu: link.max_mtu,
            is_up: link.up,
            kind: LinkType::of(link.link_type),
        }),
        has_iommu: function.iommu_group()?.is_some(),
        has_rdma: function.classes().rdma()?.is_some(),
        has_subfunctions: !function.subfunctions()?.is_empty(),
        // mlx5 refuses the question where the function does not manage the switch.
        switchdev: asks_mode
            .then(|| ferrule_link::is_switchdev(&address.to_string()).ok()?)
            .flatten(),
        vfs: function.vfs()?.iter().map(read_vf).collect::<Result<_>>()?,
    }))
}

fn driver_of(found: &DeviceUse) -> Option<Driver> {
    match found {
        DeviceUse::OnHost { .. } | DeviceUse::InNamespace { .. } => Some(Driver::Kernel),
        DeviceUse::Userspace { driver } => is_vfio_driver(driver).then_some(Driver::Vfio),
        DeviceUse::Unbound | DeviceUse::NoNetdev { .. } => None,
    }
}

/// A PF for the length of one job.
pub(super) struct RealCard {
    sysfs: Sysfs,
    address: PciAddress,
    /// Read once, since that asks every namespace on the node.
    uses: OnceCell<Result<LinkUses>>,
    /// A missing driver is waited for once, and not for each VF.
    is_patient: Cell<bool>,
}

impl RealCard {
    pub(super) fn new(sysfs: Sysfs, address: PciAddress) -> Self {
        Self { sysfs, address, uses: OnceCell::new(), is_patient: true.into() }
    }

    fn host_use(&self, vf: &Function) -> Result<Option<String>> {
        let found = DeviceUse::read(vf)?;
        let id = vf.address().to_string();
        if self.sysfs.vdpa_devices()?.iter().any(|(parent, _)| *parent == id) {
            return Ok(Some("it has a vDPA device".into()));
        }
        match (&found, current_usage(&self.sysfs, vf)?) {
            (DeviceUse::Userspace { driver }, _) if !is_vfio_driver(driver) => {
                return Ok(Some(format!("{driver} does not show whether a process has it")));
            }
            (_, Usage::Idle) => {}
            (_, usage) => return Ok(Some(usage.to_string())),
        }
        let read =
            || Ok(LinkUses::read(&Netlink::open()?)?.with_other_namespaces(Path::new("/proc"))?);
        let uses = self.uses.get_or_init(read).as_ref().map_err(|error| anyhow!("{error}"))?;
        let mut links = found.netdevs().iter().filter_map(|name| uses.link(name));
        Ok(links.find_map(|link| uses.of(link).next()).map(|it| it.to_string()))
    }
}

impl Card for RealCard {
    fn host_uses(&self, index: Option<u32>) -> Result<Vec<Wait>> {
        let pf = self.sysfs.function(self.address)?;
        let vfs = index.map_or_else(|| pf.vfs(), |index| pf.vf(index).map(Vec::from_iter))?;
        let mut waits = Vec::new();
        for vf in vfs {
            let wait =
                |it| Wait { device: vf.address().to_string(), holder: format!("the host ({it})") };
            waits.extend(self.host_use(&vf)?.map(wait));
        }
        Ok(waits)
    }

    fn apply(&self, step: Step) -> Result<()> {
        let pf = self.sysfs.function(self.address)?;
        let change = |change| {
            let name = pf.uplink()?.context("the PF has no netdev")?;
            let host = Netlink::open()?;
            Ok(host.set_link(host.link_by_name(&name)?.index, change)?)
        };
        match step {
            Step::Count(count) => Ok(pf.set_num_vfs(count)?),
            Step::Switchdev(on) => Ok(ferrule_link::set_switchdev(&self.address.to_string(), on)?),
            Step::Mtu(mtu) => change(LinkChange::new().mtu(mtu)),
            Step::Up => change(LinkChange::new().up(true)),
            Step::Vf(index, setup) => {
                set_up(&pf.vf(index)?.context("it is gone")?, setup, &self.is_patient)
            }
        }
    }
}

fn set_up(vf: &Function, setup: Setup, is_patient: &Cell<bool>) -> Result<()> {
    let found = DeviceUse::read(vf)?;
    if setup.driver == Driver::Vfio {
        if driver_of(&found) != Some(Driver::Vfio) {
            ferrule_link::request_module("vfio-pci");
            vf.bind("vfio-pci")?;
        }
        return Ok(());
    }
    if matches!(found, DeviceUse::Unbound | DeviceUse::Userspace { .. }) {
        vf.bind_default()?;
    }
    let host = Netlink::open()?;
    let find = || match (vf.netdevs()?.first(), vf.driver()?) {
        (Some(name), _) => Ok(host.link_by_name(name)?),
        (None, Some(driver)) => bail!("{driver} has made no netdev"),
        (None, None) => bail!("no driver takes it; the node needs the module for this card's VFs"),
    };
    let link = find.retry(NETDEV_WAIT).sleep(std::thread::sleep).when(|_| is_patient.get()).call();
    let link = link.inspect_err(|_| is_patient.set(false))?;
    match setup.mtu.filter(|&mtu| mtu != link.mtu) {
        Some(mtu) => Ok(host.set_link(link.index, LinkChange::new().mtu(mtu))?),
        None => Ok(()),
    }
}
