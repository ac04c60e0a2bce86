//! Whether a device is fit for a pod and a config. It changes nothing, so ADD and STATUS share it.

use ferrule_cni::{Code, Error};
use ferrule_link::{Link, Netns, Vf, VfSetting};
use ferrule_pci::{Function, is_userspace_driver};
use ipnet::IpNet;

use crate::config::{Config, Selector};
use crate::context::{Node, Step, invalid};
use crate::device::pf::{Described, Port};
use crate::store::record::Device;

pub(crate) const SURVEY: &str = "inspect the device";

/// A device that is on the host and can be spared.
pub(crate) struct Survey {
    pub port: Option<Port>,
    /// None under a userspace driver.
    pub link: Option<Link>,
    /// The function's other netdevs.
    pub siblings: Vec<String>,
}

impl Survey {
    pub(crate) fn of_function(node: &Node, function: &Function) -> Result<Self, Error> {
        let device = Device::Function(function.address());
        let mut siblings = function.netdevs().step(SURVEY)?;
        let link = if siblings.is_empty() {
            check_userspace(node, function, &device)?;
            None
        } else {
            let name = if siblings.len() > 1 { function.uplink().step(SURVEY)? } else { None }
                .unwrap_or_else(|| siblings[0].clone());
            siblings.retain(|sibling| *sibling != name);
            Some(
                node.host
                    .link_by_name(&name)
                    .step(format_args!("find {name}, the netdev of {device}"))?,
            )
        };
        let port = Port::of(node, function)?;
        if let (None, Some(link)) = (&port, &link) {
            check_unused(node, link, Some(function))?;
        }
        Ok(Self { port, link, siblings })
    }

    /// For `pfOnly`, which moves `link` and asks nothing of a PF.
    pub(crate) fn of_link(node: &Node, device: &Device, link: Link) -> Result<Self, Error> {
        let function = match *device {
            Device::Function(address) => Some(node.sriov.sysfs.function(address).step(SURVEY)?),
            Device::Link(_) => None,
        };
        check_unused(node, &link, function.as_ref())?;
        let mut siblings = function
            .map(|function| function.netdevs())
            .transpose()
            .step(SURVEY)?
            .unwrap_or_default();
        siblings.retain(|sibling| *sibling != link.name);
        Ok(Self { port: None, link: Some(link), siblings })
    }
}

/// A function with no netdev is fit only if a userspace driver has it, and no pod that we lost track of.
fn check_userspace(node: &Node, function: &Function, device: &Device) -> Result<(), Error> {
    if let Some(path) = node.state.allocation(device)?.filter(|path| Netns::open(path).is_ok()) {
        return Err(allocated(device, &path.display().to_string()));
    }
    match function.driver().step(SURVEY)? {
        Some(driver) if is_userspace_driver(&driver) => Ok(()),
        Some(driver) => Err(Error::new(
            Code::TRY_AGAIN,
            format_args!(
                "device {device} (driver {driver}) has no netdev on the host: another namespace has it, or its driver is still starting"
            ),
        )),
        None => Err(invalid(format_args!(
            "device {device} has no driver; bind it to its VF driver or to vfio-pci"
        ))),
    }
}

pub(crate) fn allocated(device: &Device, holder: &str) -> Error {
    let kind = if matches!(device, Device::Function(_)) { "pci address" } else { "link" };
    Error::new(
        Code::TRY_AGAIN,
        format_args!(
            "{kind} {device} is already allocated to {holder}, whose namespace still exists"
        ),
    )
}

/// Refuses an option that the device has no way to take. `vf` is what `port` holds about it.
pub(crate) fn check_options(
    config: &Config,
    port: Option<&Port>,
    vf: Option<&Vf>,
    link: Option<&Link>,
) -> Result<(), Error> {
    let options = &config.options;
    let needs_pf = |setting: &VfSetting| match setting {
        VfSetting::Mac(_) => link.is_none(),
        VfSetting::Vlan(vlan) => vlan.id != 0,
        _ => true,
    };
    let (setting, why) = match (port, options.settings()) {
        (Some(port), settings) if port.link.link_type == Link::INFINIBAND => (
            settings.first().copied(),
            format!(
                "an Ethernet port, but {} is InfiniBand; use the ib-sriov plugin",
                port.link.name
            ),
        ),
        (Some(_), _) if vf.is_some() => return Ok(()),
        (Some(port), settings) => (
            settings.into_iter().find(needs_pf),
            format!("the PF, whose driver does not list {port}"),
        ),
        (None, settings) => {
            let why = match config.selector {
                Some(Selector::Link(_)) => {
                    "a PF, but pfOnly moves the link itself; remove one of the two"
                }
                _ => {
                    "the PF, but the device has none on this node (it is a PF, or a VF in a VM); remove the option"
                }
            };
            (settings.into_iter().find(needs_pf), why.to_owned())
        }
    };
    setting.map_or(Ok(()), |setting| {
        Err(Error::new(Code::UNSUPPORTED_FIELD, format_args!("{} needs {why}", Described(setting))))
    })
}

/// Refuses a link whose loss the host, or a pod on one of its VFs, would feel.
pub(crate) fn check_unused(
    node: &Node,
    link: &Link,
    function: Option<&Function>,
) -> Result<(), Error> {
    let uses = HostUses::read(node)?;
    let refuse = |why| Err(invalid(format_args!("{} cannot be given to a pod: {why}", link.name)));
    if let Some(why) = uses.of(link) {
        return refuse(why);
    }
    for (number, vf) in
        function.map(Function::vfs).transpose().step(SURVEY)?.iter().flatten().enumerate()
    {
        let netdevs = vf.netdevs().step(SURVEY)?;
        let elsewhere = netdevs.is_empty() && vf.driver().step(SURVEY)?.is_some();
        if elsewhere
            || uses.links.iter().any(|link| netdevs.contains(&link.name) && uses.of(link).is_some())
        {
            return refuse(format!("its VF {number} is in use"));
        }
    }
    Ok(())
}

struct HostUses {
    links: Vec<Link>,
    /// Each link's routes and addresses, but for those that the kernel gives every link that is up.
    prefixes: Vec<(u32, &'static str, IpNet)>,
}

impl HostUses {
    fn read(node: &Node) -> Result<Self, Error> {
        let routes = node
            .host
            .routes()
            .step(SURVEY)?
            .into_iter()
            .map(|route| (route.link, "route to", route.destination));
        let addresses = node
            .host
            .addresses()
            .step(SURVEY)?
            .into_iter()
            .map(|found| (found.link, "address", found.address));
        let is_automatic = |net: &IpNet| matches!(net, IpNet::V6(net) if net.addr().is_unicast_link_local() || net.addr().is_multicast());
        let prefixes = routes.chain(addresses).filter(|(.., net)| !is_automatic(net)).collect();
        Ok(Self { links: node.host.links().step(SURVEY)?, prefixes })
    }

    fn of(&self, link: &Link) -> Option<String> {
        let master = self.links.iter().find(|other| link.master == Some(other.index));
        // Two links that are each other's parent are a veth pair, not a stack.
        let is_above =
            |other: &&Link| other.parent == Some(link.index) && link.parent != Some(other.index);
        let is_port = |other: &&Link| other.master == Some(link.index);
        let prefix = self.prefixes.iter().find(|(index, ..)| *index == link.index);
        (master.map(|master| format!("it is enslaved to {}", master.name)))
            .or(prefix.map(|(_, what, net)| format!("it carries the host's {what} {net}")))
            .or(self
                .links
                .iter()
                .find(is_above)
                .map(|upper| format!("{} is stacked on it", upper.name)))
            .or(self
                .links
                .iter()
                .find(is_port)
                .map(|port| format!("{} is a port of it", port.name)))
    }
}
