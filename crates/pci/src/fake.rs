//! Builds sysfs trees, laid out as the kernel's are, for tests of hardware that is not at hand.
//! Every method panics on failure.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::sysfs::DEVICES;
use crate::{PciAddress, Sysfs};

/// A tree under construction.
#[derive(Debug, Clone)]
pub struct Tree {
    root: PathBuf,
}

/// A function in a [`Tree`].
#[derive(Debug, Clone)]
pub struct Device {
    tree: Tree,
    address: PciAddress,
    dir: PathBuf,
}

impl Tree {
    /// A tree with an empty PCI bus under `root`, which must be absolute.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        fs::create_dir_all(root.join(DEVICES)).unwrap();
        Self { root }
    }

    /// A reader of this tree.
    pub fn sysfs(&self) -> Sysfs {
        Sysfs::new(&self.root)
    }

    /// Stacks the netdev `upper`, such as a bond or a VLAN, on the netdev `lower`.
    pub fn stack(&self, upper: &str, lower: &str) {
        let dir = |name| self.root.join("class/net").join(name);
        link(&dir(upper), &dir(lower).join(format!("upper_{upper}")));
        link(&dir(lower), &dir(upper).join(format!("lower_{lower}")));
    }

    /// Adds a network controller with no driver.
    pub fn function(&self, address: &str, vendor: u16, device: u16) -> Device {
        let address: PciAddress = address.parse().unwrap();
        let dir = self.root.join("devices/pci0000:00").join(address.to_string());
        let function = Device { tree: self.clone(), address, dir }
            .attribute("class", "0x020000")
            .attribute("vendor", &format!("{vendor:#06x}"))
            .attribute("device", &format!("{device:#06x}"));
        link(&function.dir, &self.root.join(DEVICES).join(address.to_string()));
        function
    }
}

impl Device {
    /// Writes a file below the function.
    pub fn attribute(self, name: &str, value: &str) -> Self {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{value}\n")).unwrap();
        self
    }

    /// Binds a driver in place of any other.
    pub fn driver(self, name: &str) -> Self {
        link(&self.tree.root.join("bus/pci/drivers").join(name), &self.dir.join("driver"));
        self
    }

    /// Adds an Ethernet netdev with carrier.
    pub fn netdev(self, name: &str) -> Self {
        let dir = self.dir.join("net").join(name);
        link(&self.dir, &dir.join("device"));
        link(&dir, &self.tree.root.join("class/net").join(name));
        self.attribute(&format!("net/{name}/type"), "1")
            .attribute(&format!("net/{name}/carrier"), "1")
    }

    /// Puts the function in an IOMMU group.
    pub fn iommu_group(self, number: u32) -> Self {
        let group = self.tree.root.join(format!("kernel/iommu_groups/{number}"));
        link(&group, &self.dir.join("iommu_group"));
        self
    }

    /// Makes the function the next VF of `pf`.
    pub fn vf_of(self, pf: &Device) -> Self {
        let index = self.tree.sysfs().function(pf.address).unwrap().num_vfs().unwrap();
        link(&pf.dir, &self.dir.join("physfn"));
        link(&self.dir, &pf.dir.join(format!("virtfn{index}")));
        pf.clone().attribute("sriov_numvfs", &(index + 1).to_string());
        self
    }

    /// Adds an InfiniBand or RoCE device, with its character devices.
    pub fn rdma(self, number: u32, pkey: u16) -> Self {
        self.attribute(
            &format!("infiniband/mlx5_{number}/ports/1/pkeys/0"),
            &format!("{pkey:#06x}"),
        )
        .attribute(&format!("infiniband_mad/issm{number}/port"), "1")
        .attribute(&format!("infiniband_mad/umad{number}/port"), "1")
        .attribute(&format!("infiniband_verbs/uverbs{number}/abi_version"), "1")
    }

    /// Adds a vDPA device bound to `driver`.
    pub fn vdpa(self, number: u32, driver: &str) -> Self {
        let name = format!("vdpa{number}");
        let dir = self.dir.join(&name);
        link(&dir, &self.tree.root.join("bus/vdpa/devices").join(&name));
        link(&self.tree.root.join("bus/vdpa/drivers").join(driver), &dir.join("driver"));
        match driver {
            "vhost_vdpa" => self.attribute(&format!("{name}/vhost-vdpa-{number}/dev"), "240:0"),
            _ => self,
        }
    }

    /// Adds a subfunction, and returns it so that netdevs and RDMA devices can be added to it.
    pub fn subfunction(&self, name: &str, number: u32) -> Self {
        Self { dir: self.dir.join(name), ..self.clone() }.attribute("sfnum", &number.to_string())
    }

    /// Removes a file, link or folder below the function.
    pub fn without(self, name: &str) -> Self {
        let path = self.dir.join(name);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        self
    }

    /// Takes the function off the bus.
    pub fn unplug(self) {
        fs::remove_file(self.tree.root.join(DEVICES).join(self.address.to_string())).unwrap();
    }
}

fn link(target: &Path, at: &Path) {
    fs::create_dir_all(target).unwrap();
    fs::create_dir_all(at.parent().unwrap()).unwrap();
    let _ = fs::remove_file(at);
    symlink(target, at).unwrap();
}
