//! The root of the tree, and the ways to read below it.

use std::fs;
use std::path::{Path, PathBuf};

use sysfs_class::SysClass;

use crate::Error;
use crate::error::optional;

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

    /// Whether an IOMMU is on, without which vfio-pci cannot isolate a device.
    pub fn has_iommu(&self) -> Result<bool, Error> {
        Ok(!entries(&self.root.join("kernel/iommu_groups"))?.is_empty())
    }
}

/// sysfs-class's view of the device in `dir`, under any root.
pub(crate) fn device_at<T: SysClass>(dir: PathBuf) -> T {
    #[expect(unsafe_code, reason = "the checked constructors accept no root but /sys")]
    // SAFETY: this only stores the path. A wrong one gives I/O errors, nothing worse.
    unsafe {
        T::from_path_unchecked(dir)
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
