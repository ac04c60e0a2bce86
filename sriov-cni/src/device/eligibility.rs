//! Whether a device is fit for a pod and a config. It changes nothing, so ADD and STATUS share it.

use ferrule_host::{DeviceUse, LinkUses};
use ferrule_link::{Link, Netns, Vf, VfSetting};
use ferrule_pci::Function;

use crate::config::options::Described;
use crate::config::{Config, Selector};
use crate::context::Context;
use crate::device::netdev::answers_to;
use crate::device::pf::{Pf, Port};
use crate::device::udev;
use crate::error::{Error, Result, Step};
use crate::store::record::Device;

pub(crate) const INSPECT: &str = "inspect the device";

/// A device that is on the host and can be spared.
pub(crate) struct Eligible {
    pub id: Device,
    pub pf: Option<Pf>,
    /// None under a userspace driver.
    pub link: Option<Link>,
    /// The function's other netdevs.
    pub siblings: Vec<String>,
}

impl Eligible {
    /// For `deviceID`. Where that names a VF, the device plugin has seen that the host can spare it.
    pub(crate) fn function(cx: &Context, function: &Function) -> Result<Self> {
        let id = Device::Function(function.address());
        let (link, siblings) = match udev::settled_use(cx, function)? {
            DeviceUse::OnHost { netdevs: mut siblings } => {
                let uplink =
                    if siblings.len() > 1 { function.uplink().step(INSPECT)? } else { None };
                let name = uplink.unwrap_or_else(|| siblings[0].clone());
                siblings.retain(|sibling| *sibling != name);
                let link = cx.host.link_by_name(&name);
                (Some(link.step(format_args!("find {name}, the netdev of {id}"))?), siblings)
            }
            elsewhere => {
                check_userspace(cx, &id, elsewhere)?;
                (None, Vec::new())
            }
        };
        let pf = Pf::of(cx, function, Port::Of(link.as_ref()))?;
        if let (None, Some(link)) = (&pf, &link) {
            check_unused(cx, link, Some(function))?;
        }
        Ok(Self { id, pf, link, siblings })
    }

    /// For a VF of `master`, which no device plugin has looked at.
    pub(crate) fn vf(cx: &Context, vf: &Function) -> Result<Self> {
        let eligible = Self::function(cx, vf)?;
        if let Some(link) = &eligible.link {
            check_unused(cx, link, None)?;
        }
        Ok(eligible)
    }

    /// For `pfOnly`, which moves `link` and asks nothing of a PF.
    pub(crate) fn link(cx: &Context, id: Device, link: Link) -> Result<Self> {
        let function = match id {
            Device::Function(address) => Some(cx.sriov.sysfs.function(address).step(INSPECT)?),
            Device::Link(_) => None,
        };
        check_unused(cx, &link, function.as_ref())?;
        let mut siblings = match function {
            Some(function) => function.netdevs().step(INSPECT)?,
            None => Vec::new(),
        };
        siblings.retain(|sibling| *sibling != link.name);
        Ok(Self { id, pf: None, link: Some(link), siblings })
    }

    /// Refuses a name for the netdev that one of the pod's links has already.
    pub(crate) fn check_name(&self, ifname: &str, pod_links: &[Link]) -> Result<()> {
        match pod_links.iter().find(|link| answers_to(link, ifname)) {
            Some(rival) if self.link.is_some() => Err(Error::Environment(format!(
                "the name {ifname} is taken by the pod's link {}; ask for another interface name",
                rival.name
            ))),
            _ => Ok(()),
        }
    }

    /// What the PF holds about the VF now, if there is a PF and it says.
    pub(crate) fn read_vf(&self, cx: &Context, config: &Config) -> Result<Option<Vf>> {
        match self.pf.as_ref().map_or(Ok(None), |pf| pf.read(cx)) {
            // Some PFs never list a VF, as when a SmartNIC's own processor manages them.
            Err(unlisted @ Error::NotYet(_))
                if config.options.settings().is_empty() && self.link.is_some() =>
            {
                cx.log.warning(unlisted);
                Ok(None)
            }
            read => read,
        }
    }

    /// Refuses an option that the device has no way to take. `vf` is from [`read_vf`](Self::read_vf).
    pub(crate) fn check_options(&self, config: &Config, vf: Option<&Vf>) -> Result<()> {
        let settings = config.options.settings();
        let for_pf = settings.iter().find(|setting| match setting {
            VfSetting::Mac(_) => self.link.is_none(),
            VfSetting::Vlan(vlan) => vlan.id != 0,
            _ => true,
        });
        let (refused, lack) = match (&self.pf, &config.selector) {
            (Some(pf), _) if pf.link.link_type == Link::INFINIBAND => (
                settings.first(),
                format!("an Ethernet port, but {} is InfiniBand; use the ib-sriov plugin", pf.link.name),
            ),
            (Some(_), _) if vf.is_some() => return Ok(()),
            (Some(pf), _) => (for_pf, format!("the PF, whose driver does not list {pf}")),
            (None, Some(Selector::Link(_))) => {
                (for_pf, "a PF, but pfOnly moves the link itself; remove one of the two".into())
            }
            (None, _) => (
                for_pf,
                "the PF, but the device has none on this node (it is a PF, or a VF in a VM); remove the option".into(),
            ),
        };
        match refused {
            Some(&setting) => {
                Err(Error::Unsupported(format!("{} needs {lack}", Described(setting))))
            }
            None => Ok(()),
        }
    }
}

/// A function with no netdev is fit only if a userspace driver has it, and no pod that we lost track of.
fn check_userspace(cx: &Context, device: &Device, used: DeviceUse) -> Result<()> {
    if let Some(path) = cx.store.allocation(device)?.filter(|path| Netns::open(path).is_ok()) {
        return Err(allocated(device, &path.display().to_string()));
    }
    match used {
        DeviceUse::Userspace { .. } | DeviceUse::OnHost { .. } => Ok(()),
        DeviceUse::InNamespace { driver } | DeviceUse::NoNetdev { driver } => {
            Err(Error::NotYet(format!(
                "device {device} (driver {driver}) has no netdev on the host: another namespace has it, or its driver is still starting"
            )))
        }
        DeviceUse::Unbound => Err(Error::Config(format!(
            "device {device} has no driver; bind it to its VF driver or to vfio-pci"
        ))),
    }
}

pub(crate) fn allocated(device: &Device, holder: &str) -> Error {
    let kind = if matches!(device, Device::Function(_)) { "pci address" } else { "link" };
    Error::Allocated(format!(
        "{kind} {device} is already allocated to {holder}, whose namespace still exists"
    ))
}

/// Refuses a link whose loss the host, or a pod on one of its VFs, would feel. Any use counts.
fn check_unused(cx: &Context, link: &Link, function: Option<&Function>) -> Result<()> {
    let uses = LinkUses::read(&cx.host).step(INSPECT)?;
    let refuse = |why| Err(Error::Config(format!("{} cannot be given to a pod: {why}", link.name)));
    if let Some(first) = uses.of(link).next() {
        return refuse(first.to_string());
    }
    let Some(function) = function else { return Ok(()) };
    let is_used =
        |name: &String| uses.link(name).is_some_and(|link| uses.of(link).next().is_some());
    for (number, vf) in function.vfs().step(INSPECT)?.iter().enumerate() {
        match DeviceUse::read(vf).step(INSPECT)? {
            DeviceUse::Unbound => {}
            DeviceUse::OnHost { netdevs } if !netdevs.iter().any(is_used) => {}
            _ => return refuse(format!("its VF {number} is in use")),
        }
    }
    Ok(())
}
