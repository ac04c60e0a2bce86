//! One pass over sysfs. Each PF is read once, so the time is linear in the number of devices.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ferrule_host::{DefaultRoutes, DeviceUse, Uplinks};
use ferrule_pci::{
    Classes, Error, Function, PciAddress, Subfunction, Sysfs, Vdpa, is_userspace_driver,
    is_vfio_driver,
};

use crate::device::{Device, Fact, Kind, LinkType, Port, Usage, Wiring};

pub(crate) const NETWORK_CLASS: u8 = 0x02;
const ACCELERATOR_CLASS: u8 = 0x12;

pub(super) struct Scan {
    pub devices: Vec<Device>,
    pub has_default_route: bool,
    /// Why the first device that could not be read was left out.
    pub failure: Option<Error>,
}

struct Scanner<'a> {
    sysfs: &'a Sysfs,
    uplinks: Uplinks,
    vdpa: HashMap<String, Vdpa>,
    ports: HashMap<PciAddress, Arc<Port>>,
    vf_indexes: HashMap<PciAddress, u32>,
    /// The PFs that some VF points to.
    parents: HashSet<PciAddress>,
}

pub(super) fn scan(
    sysfs: &Sysfs,
    routes: &DefaultRoutes,
    subfunctions: bool,
) -> Result<Scan, Error> {
    let mut scanner = Scanner {
        sysfs,
        uplinks: routes.uplinks(sysfs)?,
        // Reversed, so that the first of a function's several wins.
        vdpa: sysfs.vdpa_devices()?.into_iter().rev().collect(),
        ports: HashMap::new(),
        vf_indexes: HashMap::new(),
        parents: HashSet::new(),
    };
    let mut scan =
        Scan { devices: Vec::new(), has_default_route: !routes.all.is_empty(), failure: None };
    for function in sysfs.functions()? {
        // A device that is removed while it is read fails in many ways, and is no news.
        if let Err(error) = scanner.add(&function, subfunctions, &mut scan.devices)
            && sysfs.function(function.address()).is_ok()
        {
            scan.failure.get_or_insert(error);
        }
    }
    for device in scan.devices.iter_mut().filter(|device| device.kind == Kind::Net) {
        device.has_vfs = scanner.parents.contains(&device.address());
    }
    Ok(scan)
}

impl Scanner<'_> {
    fn add(
        &mut self,
        function: &Function,
        subfunctions: bool,
        devices: &mut Vec<Device>,
    ) -> Result<(), Error> {
        let kind = match function.class()? {
            NETWORK_CLASS => Kind::Net,
            ACCELERATOR_CLASS => Kind::Accelerator,
            _ => return Ok(()),
        };
        let place = match function.pf()? {
            None => None,
            Some(pf) => {
                self.parents.insert(pf.address());
                let port = self.port(&pf)?;
                // A VF that its PF does not list is being made or destroyed.
                let Some(&index) = self.vf_indexes.get(&function.address()) else { return Ok(()) };
                Some((port, index))
            }
        };
        devices.push(self.device(kind, function, None, place)?);

        if subfunctions && kind == Kind::Net {
            for subfunction in function.subfunctions()? {
                let Some(number) = subfunction.number()? else { continue };
                let place = Some((self.port(function)?, number));
                devices.push(self.device(Kind::Subfunction, function, Some(subfunction), place)?);
            }
        }
        Ok(())
    }

    fn port(&mut self, pf: &Function) -> Result<Arc<Port>, Error> {
        if let Some(port) = self.ports.get(&pf.address()) {
            return Ok(port.clone());
        }
        self.vf_indexes.extend(pf.vfs()?.iter().map(Function::address).zip(0..));
        let name = pf.uplink()?;
        let port = Arc::new(Port {
            address: pf.address(),
            link_type: name.as_deref().and_then(|name| self.link_type(name)),
            has_carrier: name.as_deref().map(|name| self.sysfs.netdev(name).has_carrier()),
            name,
        });
        self.ports.insert(port.address, port.clone());
        Ok(port)
    }

    fn device(
        &mut self,
        kind: Kind,
        function: &Function,
        subfunction: Option<Subfunction>,
        place: Option<(Arc<Port>, u32)>,
    ) -> Result<Device, Error> {
        let (port, index) = place.unzip();
        let id =
            subfunction.as_ref().map_or_else(|| function.address().to_string(), Subfunction::name);
        let classes = subfunction.as_ref().map_or(function.classes(), Subfunction::classes);
        let wiring = read_wiring(function, classes)?;
        let found = DeviceUse::of(wiring.driver.as_deref(), classes.netdevs()?);
        let (netdevs, usage) = (found.netdevs(), usage(self.sysfs, function, &wiring, &found)?);
        let own_type = netdevs.first().and_then(|name| self.link_type(name));
        let link_type = match own_type.or_else(|| port.as_ref()?.link_type) {
            Some(link_type) => Fact::Is(link_type),
            None if usage == Usage::InNamespace => Fact::Hidden,
            None => Fact::Absent,
        };
        // An idle VF can pick up a lesser default route by DHCP or from a router's advertisement,
        // and is no uplink for that.
        let routed = if port.is_some() { &self.uplinks.best } else { &self.uplinks.all };
        Ok(Device {
            kind,
            vendor: function.vendor_id()?,
            model: function.device_id()?,
            numa_node: function.numa_node()?,
            acpi_index: function.acpi_index()?,
            is_uplink: netdevs.iter().any(|name| routed.contains(name)),
            vdpa: self.vdpa.remove(&id),
            function: function.clone(),
            id,
            subfunction,
            port,
            index,
            link_type,
            wiring,
            usage,
            ddp_profile: Fact::Hidden,
            carrier: None,
            has_vfs: false,
        })
    }

    fn link_type(&self, netdev: &str) -> Option<LinkType> {
        LinkType::of(self.sysfs.netdev(netdev).hardware_type()?)
    }
}

/// The uses that count against a device. Having no netdev is none: accelerators and vDPA
/// devices never have one.
fn usage(
    sysfs: &Sysfs,
    function: &Function,
    wiring: &Wiring,
    found: &DeviceUse,
) -> Result<Usage, Error> {
    Ok(match found {
        DeviceUse::OnHost { netdevs } => {
            let mut uppers = Vec::new();
            for name in netdevs {
                uppers.extend(sysfs.netdev(name).uppers()?);
            }
            uppers.pop().map_or(Usage::Idle, Usage::Under)
        }
        DeviceUse::InNamespace { .. } => Usage::InNamespace,
        DeviceUse::Userspace { .. } if wiring.vfio.is_some() && function.is_enabled()? => {
            Usage::OpenThroughVfio
        }
        DeviceUse::Userspace { .. } | DeviceUse::NoNetdev { .. } | DeviceUse::Unbound => {
            Usage::Idle
        }
    })
}

/// A function's use at this moment.
pub(crate) fn current_usage(sysfs: &Sysfs, function: &Function) -> Result<Usage, Error> {
    usage(sysfs, function, &read_wiring(function, function.classes())?, &DeviceUse::read(function)?)
}

/// The device's wiring at this moment, which may no longer be that of its scan.
pub(crate) fn current_wiring(device: &Device) -> Result<Wiring, Error> {
    let Device { function, subfunction, .. } = device;
    read_wiring(function, subfunction.as_ref().map_or(function.classes(), Subfunction::classes))
}

fn read_wiring(function: &Function, classes: Classes<'_>) -> Result<Wiring, Error> {
    let mut wiring = Wiring { driver: function.driver()?, ..Wiring::default() };
    match wiring.driver.as_deref() {
        Some(driver) if is_vfio_driver(driver) => wiring.vfio = function.iommu_group()?,
        Some(driver) if is_userspace_driver(driver) => wiring.uio = classes.uio()?,
        _ => wiring.rdma = classes.rdma()?,
    }
    Ok(wiring)
}
