//! What drivers put below a device: netdevs, RDMA, vDPA and uio devices, and subfunctions.

use std::fmt;
use std::path::{Path, PathBuf};

use sysfs_class::{Net, SysClass};

use crate::sysfs::{device_at, entries, file_name, link_name, text};
use crate::{Error, Sysfs};

/// A netdev in the network namespace that mounted the tree.
#[derive(Clone)]
pub struct Netdev(Net);

/// An RDMA device, or several of one function.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rdma {
    /// Names such as `mlx5_3`. Empty while another network namespace has them for itself.
    pub names: Vec<String>,
    /// The character devices in `/dev/infiniband`, such as `uverbs3`.
    pub nodes: Vec<String>,
    /// The first port's default partition key.
    pub pkey: Option<u16>,
}

/// A device on the vDPA bus.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vdpa {
    /// Its name on that bus.
    pub name: String,
    /// `vhost_vdpa` or `virtio_vdpa`.
    pub driver: Option<String>,
    /// The character device in `/dev`, under `vhost_vdpa`.
    pub node: Option<String>,
}

/// A slice of a function that has queues of its own but no PCI address.
#[derive(Debug, Clone)]
pub struct Subfunction(pub(crate) PathBuf);

/// What drivers made of a function or a subfunction.
#[derive(Debug, Clone, Copy)]
pub struct Classes<'a>(pub(crate) &'a Path);

impl Sysfs {
    /// The netdev of this name. Reading one that does not exist finds nothing.
    pub fn netdev(&self, name: &str) -> Netdev {
        Netdev(device_at(self.root().join("class/net").join(file_name(Path::new(name)))))
    }

    /// Whether a miscellaneous character device, such as `rdma_cm`, is registered.
    pub fn has_misc_device(&self, name: &str) -> bool {
        self.root().join("class/misc").join(name).exists()
    }

    /// Each vDPA device, with the name of the function or subfunction that it belongs to.
    pub fn vdpa_devices(&self) -> Result<Vec<(String, Vdpa)>, Error> {
        let bus = self.root().join("bus/vdpa/devices");
        let mut devices = Vec::new();
        for name in entries(&bus)? {
            let Ok(dir) = bus.join(&name).canonicalize() else { continue };
            let node = entries(&dir)?.into_iter().find(|name| name.starts_with("vhost-vdpa-"));
            let driver = link_name(&dir.join("driver"))?;
            devices.push((file_name(dir.parent().unwrap_or(&dir)), Vdpa { name, driver, node }));
        }
        Ok(devices)
    }
}

impl Netdev {
    /// The link layer's ARP hardware type: 1 for Ethernet, 32 for InfiniBand.
    pub fn hardware_type(&self) -> Option<u16> {
        self.0.parse_file("type").ok()
    }

    /// Whether it is up and has carrier.
    pub fn has_carrier(&self) -> bool {
        // Reading `carrier` spins while anyone changes a link, so it is left for what the state does not tell.
        match self.0.trim_file("operstate").as_deref() {
            Ok("up") => true,
            Ok("down" | "lowerlayerdown") => false,
            _ => matches!(self.0.carrier(), Ok(1)),
        }
    }

    /// The links stacked directly on it: its bond or bridge, its VLANs and macvtaps.
    pub fn uppers(&self) -> Result<Vec<String>, Error> {
        self.adjacent("upper_")
    }

    /// The links that it is stacked directly on: a bond's or bridge's ports, a VLAN's parent.
    pub fn lowers(&self) -> Result<Vec<String>, Error> {
        self.adjacent("lower_")
    }

    fn adjacent(&self, prefix: &str) -> Result<Vec<String>, Error> {
        let names = entries(self.0.path())?;
        Ok(names.iter().filter_map(|name| Some(name.strip_prefix(prefix)?.to_owned())).collect())
    }
}

impl fmt::Debug for Netdev {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Netdev").field(&self.0.path()).finish()
    }
}

impl Subfunction {
    /// Its name on the auxiliary bus, such as `mlx5_core.sf.2`.
    pub fn name(&self) -> String {
        file_name(&self.0)
    }

    /// The number that it was created with, which is not the one in its name.
    pub fn number(&self) -> Result<Option<u32>, Error> {
        Ok(text(&self.0.join("sfnum"))?.and_then(|number| number.parse().ok()))
    }

    /// What drivers made of it.
    pub fn classes(&self) -> Classes<'_> {
        Classes(&self.0)
    }
}

// A class's folder stays when its devices move to another network namespace; only its entries
// are hidden. That tells a device in a pod from one that has no such class.
impl Classes<'_> {
    /// Its netdevs: `None` if it has none, and empty if all are in other network namespaces.
    pub fn netdevs(&self) -> Result<Option<Vec<String>>, Error> {
        if let Some(names) = self.class("net")? {
            return Ok(Some(names));
        }
        // virtio puts a device of its own between the function and the netdev.
        if link_name(&self.0.join("driver"))?.as_deref() != Some("virtio-pci") {
            return Ok(None);
        }
        let virtio = entries(self.0)?.into_iter().find(|name| name.starts_with("virtio"));
        virtio.map_or(Ok(None), |name| self.class(&format!("{name}/net")))
    }

    /// Its RDMA devices, in whichever network namespace they are.
    pub fn rdma(&self) -> Result<Option<Rdma>, Error> {
        let Some(names) = self.class("infiniband")? else { return Ok(None) };
        let mut nodes = Vec::new();
        for class in ["infiniband_cm", "infiniband_mad", "infiniband_verbs"] {
            nodes.extend(entries(&self.0.join(class))?);
        }
        let pkey = names.first().and_then(|name| {
            let key =
                text(&self.0.join("infiniband").join(name).join("ports/1/pkeys/0")).ok()??;
            u16::from_str_radix(key.trim_start_matches("0x"), 16).ok()
        });
        Ok(Some(Rdma { names, nodes, pkey }))
    }

    /// The character device in `/dev` that a uio driver made.
    pub fn uio(&self) -> Result<Option<String>, Error> {
        Ok(entries(&self.0.join("uio"))?.into_iter().next())
    }

    fn class(&self, name: &str) -> Result<Option<Vec<String>>, Error> {
        let dir = self.0.join(name);
        dir.exists().then(|| entries(&dir)).transpose()
    }
}
