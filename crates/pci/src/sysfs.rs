use std::fs;
use std::path::{Path, PathBuf};

use crate::error::optional;
use crate::{Error, Function, PciAddress};

pub(crate) const DEVICES: &str = "bus/pci/devices";

/// A sysfs tree. The default is `/sys`.
#[derive(Debug, Clone)]
pub struct Sysfs {
    root: PathBuf,
}

impl Default for Sysfs {
    fn default() -> Self {
        Self::new("/sys")
    }
}

impl Sysfs {
    /// The tree mounted at, or modelled under, `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Whether there is a tree at the root at all.
    pub fn is_mounted(&self) -> bool {
        self.root.join("bus").is_dir()
    }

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
        let names = entries(&self.root.join(DEVICES))?;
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
        let link = self.root.join("class/net").join(name).join("device");
        let Some(device) = optional(&link, fs::canonicalize(&link))? else { return Ok(None) };
        // virtio puts a device of its own between the function and the netdev.
        let device = match device.parent() {
            Some(parent) if file_name(&device).starts_with("virtio") => parent,
            _ => &device,
        };
        Ok(file_name(device).parse().ok().map(|address| Function::new(self.clone(), address)))
    }

    /// Whether an IOMMU is on, without which vfio-pci cannot isolate a device.
    pub fn has_iommu(&self) -> Result<bool, Error> {
        Ok(!entries(&self.root.join("kernel/iommu_groups"))?.is_empty())
    }
}

/// The sorted names in a folder; none if it is missing.
pub(crate) fn entries(dir: &Path) -> Result<Vec<String>, Error> {
    let names = fs::read_dir(dir).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    let mut names: Vec<String> = optional(dir, names)?.unwrap_or_default();
    names.sort();
    Ok(names)
}

/// The last component of a link's target.
pub(crate) fn link_name(link: &Path) -> Result<Option<String>, Error> {
    Ok(optional(link, fs::read_link(link))?.map(|target| file_name(&target)))
}

/// A file's trimmed text.
pub(crate) fn text(path: &Path) -> Result<Option<String>, Error> {
    Ok(optional(path, fs::read_to_string(path))?.map(|text| text.trim().to_owned()))
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
