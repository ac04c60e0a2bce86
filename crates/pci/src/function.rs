//! One PCI function: finding it, and reading what it is.
//!
//! Two things are not left to sysfs-class. Its getters for the ids panic on a short file. Its
//! `driver` resolves the whole path, a system call for each step, where one `readlink` will do.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use sysfs_class::{PciDevice, SysClass};

use crate::error::optional;
use crate::sysfs::{DEVICES, device_at, entries, file_name, link_name, text};
use crate::{Classes, Error, PciAddress, Subfunction, Sysfs};

/// Whether `driver` hands the device to a process, so that it has no netdev.
pub fn is_userspace_driver(driver: &str) -> bool {
    is_vfio_driver(driver) || matches!(driver, "uio_pci_generic" | "igb_uio" | "uio")
}

/// Whether `driver` is vfio-pci, or a vendor's variant of it such as `mlx5_vfio_pci`.
pub fn is_vfio_driver(driver: &str) -> bool {
    driver.ends_with("vfio-pci") || driver.ends_with("_vfio_pci")
}

/// One PCI function: a PF, a VF or a plain device.
#[derive(Clone)]
pub struct Function {
    pub(crate) sysfs: Sysfs,
    pub(crate) device: PciDevice,
    address: PciAddress,
}

/// The unit that an IOMMU isolates, and that vfio hands out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IommuGroup {
    /// The N of `/dev/vfio/N`.
    pub number: u32,
    /// vfio made this group up, with no IOMMU behind it. Its node is `/dev/vfio/noiommu-N`.
    pub no_iommu: bool,
}

/// A function's PCI Express link, as trained and at its best.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PcieLink {
    /// Lanes in use.
    pub width: u32,
    /// Lanes that the function has.
    pub max_width: u32,
    /// The speed of a lane in the kernel's words, such as `16.0 GT/s PCIe`.
    pub speed: String,
    /// The highest speed that the function supports.
    pub max_speed: String,
}

impl Sysfs {
    /// The function at `address`, or [`Error::NoDevice`].
    pub fn function(&self, address: PciAddress) -> Result<Function, Error> {
        let function = Function::new(self.clone(), address);
        match optional(function.path(), fs::metadata(function.path()))? {
            Some(_) => Ok(function),
            None => Err(Error::NoDevice { address }),
        }
    }

    /// Every function, in address order. A machine with no PCI bus has none.
    pub fn functions(&self) -> Result<Vec<Function>, Error> {
        let names = entries(&self.root().join(DEVICES))?;
        let addresses = names.iter().filter_map(|name| name.parse().ok());
        let mut functions: Vec<_> = addresses.map(|at| Function::new(self.clone(), at)).collect();
        functions.sort_by_key(Function::address);
        Ok(functions)
    }

    /// The function behind a netdev. A virtual link has none, nor has one that does not exist in
    /// the network namespace that mounted this tree.
    pub fn function_of_netdev(&self, name: &str) -> Result<Option<Function>, Error> {
        if name.contains(['/', '\0']) {
            return Ok(None);
        }
        let link = self.root().join("class/net").join(name).join("device");
        let Some(device) = optional(&link, fs::canonicalize(&link))? else { return Ok(None) };
        // virtio puts a device of its own between the function and the netdev.
        let device = match device.parent() {
            Some(parent) if file_name(&device).starts_with("virtio") => parent,
            _ => &device,
        };
        Ok(file_name(device).parse().ok().map(|address| Function::new(self.clone(), address)))
    }
}

impl Function {
    fn new(sysfs: Sysfs, address: PciAddress) -> Self {
        let device = device_at(sysfs.root().join(DEVICES).join(address.to_string()));
        Self { sysfs, device, address }
    }

    pub(crate) fn path(&self) -> &Path {
        self.device.path()
    }

    /// The root complex that it hangs on, such as `pci0000:00`.
    pub fn pcie_root(&self) -> Result<Option<String>, Error> {
        let real = |path: &Path| optional(path, fs::canonicalize(path));
        let paths = real(self.path())?.zip(real(&self.sysfs.root().join("devices"))?);
        let root = paths.and_then(|(own, all)| {
            Some(own.strip_prefix(all).ok()?.iter().next()?.to_str()?.to_owned())
        });
        Ok(root.filter(|name| name.starts_with("pci")))
    }

    /// Where it is.
    pub fn address(&self) -> PciAddress {
        self.address
    }

    /// The vendor's id.
    pub fn vendor_id(&self) -> Result<u16, Error> {
        self.hex("vendor")
    }

    /// The model's id.
    pub fn device_id(&self) -> Result<u16, Error> {
        self.hex("device")
    }

    /// The ids of the board's vendor and of the board.
    pub fn subsystem_ids(&self) -> Result<(u16, u16), Error> {
        Ok((self.hex("subsystem_vendor")?, self.hex("subsystem_device")?))
    }

    /// The base class: 0x02 for a network controller, 0x12 for an accelerator.
    pub fn class(&self) -> Result<u8, Error> {
        Ok(self.hex::<u32>("class")?.to_be_bytes()[1])
    }

    /// The bound driver.
    pub fn driver(&self) -> Result<Option<String>, Error> {
        link_name(&self.path().join("driver"))
    }

    /// Its netdevs in name order. One that is in another network namespace does not show.
    pub fn netdevs(&self) -> Result<Vec<String>, Error> {
        Ok(self.classes().netdevs()?.unwrap_or_default())
    }

    /// The netdev that stands for the port, through which a PF's VFs are configured. In switchdev
    /// mode, where the VFs' representors are listed too, it is the uplink representor.
    pub fn uplink(&self) -> Result<Option<String>, Error> {
        let netdevs = self.netdevs()?;
        // Reading a port's name spins while anyone changes a link, so a lone netdev is not asked.
        let is_port = |netdev: &&String| {
            let name =
                (netdevs.len() > 1).then(|| self.port_file(netdev, "phys_port_name")).flatten();
            name.is_some_and(|name| {
                name.strip_prefix('p').is_some_and(|it| it.parse::<u32>().is_ok())
            })
        };
        Ok(netdevs.iter().find(is_port).or(netdevs.first()).cloned())
    }

    /// Of a PF with a netdev for each port, as mlx4 has, the one with the port ID of a VF's netdev.
    pub fn port_of(&self, vf: &Function, netdev: &str) -> Result<Option<String>, Error> {
        let Some(id) = vf.port_file(netdev, "phys_port_id") else { return Ok(None) };
        Ok(self
            .netdevs()?
            .into_iter()
            .find(|own| self.port_file(own, "phys_port_id").as_ref() == Some(&id)))
    }

    /// Whether this PF is in switchdev mode, in which each VF has a representor among its netdevs.
    pub fn is_switchdev(&self) -> Result<bool, Error> {
        let netdevs = self.netdevs()?;
        let is_representor = |netdev: &String| {
            self.port_file(netdev, "phys_port_name").is_some_and(|it| it.contains("vf"))
        };
        Ok(netdevs.len() > 1 && netdevs.iter().any(is_representor))
    }

    /// A driver that has no such fact fails the read.
    fn port_file(&self, netdev: &str, name: &str) -> Option<String> {
        text(&self.path().join("net").join(netdev).join(name)).ok().flatten()
    }

    /// Tells this function from the others that have had its address since the boot, as VFs do when
    /// their number is changed. It is the inode of its folder, which sysfs does not use twice.
    pub fn instance(&self) -> Result<u64, Error> {
        let folder = optional(self.path(), fs::metadata(self.path()))?;
        folder.map(|folder| folder.ino()).ok_or(Error::NoDevice { address: self.address })
    }

    /// The PF of a VF. A PF has none, nor has a VF seen from inside a virtual machine.
    pub fn pf(&self) -> Result<Option<Function>, Error> {
        self.linked("physfn")
    }

    /// A VF's number on its PF.
    pub fn vf_index(&self) -> Result<Option<u32>, Error> {
        let Some(pf) = self.pf()? else { return Ok(None) };
        for index in 0.. {
            match pf.vf(index)? {
                Some(vf) if vf.address == self.address => return Ok(Some(index)),
                Some(_) => {}
                None => break,
            }
        }
        Ok(None)
    }

    /// A PF's VF with this number.
    pub fn vf(&self, index: u32) -> Result<Option<Function>, Error> {
        self.linked(&format!("virtfn{index}"))
    }

    /// A PF's VFs. Each one's position is its number.
    pub fn vfs(&self) -> Result<Vec<Function>, Error> {
        (0..).map_while(|index| self.vf(index).transpose()).collect()
    }

    /// How many VFs are enabled; zero without SR-IOV.
    pub fn num_vfs(&self) -> Result<u32, Error> {
        Ok(self.number("sriov_numvfs")?.unwrap_or(0))
    }

    /// How many VFs could be enabled; zero without SR-IOV.
    pub fn total_vfs(&self) -> Result<u32, Error> {
        Ok(self.number("sriov_totalvfs")?.unwrap_or(0))
    }

    /// The counters that a vendor's own driver keeps for a PF's VF, by name. The kernel's keep none here.
    pub fn vf_counters(&self, index: u32) -> Result<Vec<(String, u64)>, Error> {
        let dir = self.path().join(format!("sriov/{index}/stats"));
        let read = |name: String| Some((text(&dir.join(&name)).ok()??.parse().ok()?, name));
        Ok(entries(&dir)?.into_iter().filter_map(read).map(|(count, name)| (name, count)).collect())
    }

    /// The NUMA node, if the firmware names one.
    pub fn numa_node(&self) -> Result<Option<u32>, Error> {
        Ok(self.number::<i32>("numa_node")?.and_then(|node| node.try_into().ok()))
    }

    /// The firmware's index for the slot, which a hypervisor can set.
    pub fn acpi_index(&self) -> Result<Option<String>, Error> {
        self.attribute("acpi_index")
    }

    /// Its IOMMU group, if an IOMMU is on.
    pub fn iommu_group(&self) -> Result<Option<IommuGroup>, Error> {
        let Some(number) = self.link_target("iommu_group")? else { return Ok(None) };
        let no_iommu = self.attribute("iommu_group/name")?.as_deref() == Some("vfio-noiommu");
        Ok(Some(IommuGroup { number, no_iommu }))
    }

    /// Its PCI Express link, if it has one that the kernel can read.
    pub fn pcie_link(&self) -> Result<Option<PcieLink>, Error> {
        let text = |name| self.attribute(name).ok().flatten();
        let (Some(speed), Some(max_speed)) = (text("current_link_speed"), text("max_link_speed"))
        else {
            return Ok(None);
        };
        let widths = self.number("current_link_width")?.zip(self.number("max_link_width")?);
        Ok(widths.map(|(width, max_width)| PcieLink { width, max_width, speed, max_speed }))
    }

    /// What drivers made of it.
    pub fn classes(&self) -> Classes<'_> {
        Classes(self.path())
    }

    /// Its subfunctions.
    pub fn subfunctions(&self) -> Result<Vec<Subfunction>, Error> {
        let is_subfunction = |name: &String| match name.split('.').collect::<Vec<_>>()[..] {
            [_driver, "sf", serial] => serial.parse::<u32>().is_ok(),
            _ => false,
        };
        let names = entries(self.path())?.into_iter().filter(is_subfunction);
        Ok(names.map(|name| Subfunction(self.path().join(name))).collect())
    }

    /// Whether its driver has switched it on. vfio-pci does so while a process has it open.
    pub fn is_enabled(&self) -> Result<bool, Error> {
        Ok(self.number::<u32>("enable")?.is_some_and(|users| users > 0))
    }

    fn linked(&self, link: &str) -> Result<Option<Function>, Error> {
        Ok(self.link_target(link)?.map(|address| Self::new(self.sysfs.clone(), address)))
    }

    fn link_target<T: FromStr>(&self, link: &str) -> Result<Option<T>, Error> {
        let link = self.path().join(link);
        link_name(&link)?.map(|name| parse(&link, &name)).transpose()
    }

    fn attribute(&self, name: &str) -> Result<Option<String>, Error> {
        optional(&self.path().join(name), self.device.trim_file(name))
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Error> {
        self.attribute(name)?.map(|text| parse(&self.path().join(name), &text)).transpose()
    }

    fn hex<T: TryFrom<u32>>(&self, name: &str) -> Result<T, Error> {
        let text = self.attribute(name)?.ok_or(Error::NoDevice { address: self.address })?;
        let value = u32::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        value
            .and_then(|value| value.try_into().ok())
            .ok_or_else(|| Error::malformed(&self.path().join(name), &text))
    }
}

fn parse<T: FromStr>(path: &Path, text: &str) -> Result<T, Error> {
    text.parse().map_err(|_| Error::malformed(path, text))
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.address).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake::Tree;

    fn at(tree: &Tree, address: &str) -> Function {
        tree.sysfs().function(address.parse().unwrap()).unwrap()
    }

    #[test]
    fn a_vf_and_its_pf_find_each_other() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let pf = tree.function("3b:00.0", 0x8086, 0x1592).driver("ice").netdev("ens1f0");
        for index in 0..12 {
            let vf = tree.function(&format!("3b:{:02x}.0", index + 1), 0x8086, 0x1889);
            vf.vf_of(&pf).driver("vfio-pci").iommu_group(70 + index).attribute("numa_node", "-1");
        }

        let vf = at(&tree, "3b:0b.0");
        assert_eq!((vf.vendor_id().unwrap(), vf.device_id().unwrap()), (0x8086, 0x1889));
        assert_eq!(vf.class().unwrap(), 2);
        assert_eq!(vf.vf_index().unwrap(), Some(10));
        assert_eq!(vf.numa_node().unwrap(), None);
        assert_eq!(vf.iommu_group().unwrap(), Some(IommuGroup { number: 80, no_iommu: false }));
        assert!(vf.netdevs().unwrap().is_empty());
        let pf = tree.sysfs().function_of_netdev("ens1f0").unwrap().unwrap();
        assert_eq!(vf.pf().unwrap().unwrap().address(), pf.address());
        assert_eq!(pf.vfs().unwrap()[10].address(), vf.address());
        assert_eq!((pf.num_vfs().unwrap(), pf.vf_index().unwrap()), (12, None));
    }

    #[test]
    fn the_uplink_of_a_switchdev_pf_is_not_a_vf_representor() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let pf = tree.function("3b:00.0", 0x15b3, 0x101d).netdev("eth0").netdev("uplink");
        pf.attribute("net/eth0/phys_port_name", "pf0vf0")
            .attribute("net/uplink/phys_port_name", "p0");
        assert_eq!(at(&tree, "3b:00.0").uplink().unwrap().as_deref(), Some("uplink"));
    }

    #[test]
    fn a_netdev_that_is_down_or_absent_has_no_carrier() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let pf = tree.function("3b:00.0", 1, 1).netdev("up").netdev("dark").netdev("down");
        pf.attribute("net/dark/carrier", "0").without("net/down/carrier");
        let read = ["up", "dark", "down", "absent"].map(|name| {
            let netdev = tree.sysfs().netdev(name);
            (netdev.has_carrier(), netdev.hardware_type())
        });
        assert_eq!(read, [(true, Some(1)), (false, Some(1)), (false, Some(1)), (false, None)]);
    }

    #[test]
    fn errors_name_the_device_or_the_file() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let missing = tree.sysfs().function("01:00.0".parse().unwrap()).unwrap_err();
        assert_eq!(missing.to_string(), "PCI device 0000:01:00.0 does not exist on this node");
        tree.function("01:00.0", 1, 1).attribute("vendor", "");
        let torn = at(&tree, "01:00.0").vendor_id().unwrap_err().to_string();
        assert!(torn.ends_with("0000:01:00.0/vendor: unexpected \"\""), "{torn}");
    }

    #[test]
    fn a_change_that_must_fail_undoes_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let pf = tree.function("01:00.0", 1, 1).driver("igb");
        pf.attribute("sriov_totalvfs", "7").attribute("sriov_numvfs", "2");
        let pf = at(&tree, "01:00.0");
        assert!(pf.set_num_vfs(8).unwrap_err().to_string().ends_with("over its limit of 7"));
        assert_eq!(pf.num_vfs().unwrap(), 2);
        assert!(matches!(pf.bind("vfio-pci"), Err(Error::NotBound { .. })));
    }
}
