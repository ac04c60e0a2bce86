//! Files of the Network Plumbing Working Group's device-info specification, version 1.1.0.
//!
//! A device plugin writes one for each device. multus copies it to a file for the attachment,
//! which a CNI plugin may amend, and publishes that in the pod's `network-status`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::optional;
use crate::sysfs::entries;
use crate::{Error, PciAddress};

/// Where device plugins write.
pub const PLUGIN_DIR: &str = "/var/run/k8s.cni.cncf.io/devinfo/dp";
/// Where the copies for attachments go.
pub const CNI_DIR: &str = "/var/run/k8s.cni.cncf.io/devinfo/cni";

const VERSION: &str = "1.1.0";
const SUFFIX: &str = "-device.json";
const MAX_BYTES: usize = 64 * 1024;

/// The file in `dir` for one device of a resource such as `intel.com/sriov`.
pub fn plugin_path(dir: &Path, resource: &str, device_id: &str) -> PathBuf {
    dir.join(format!("{resource}-{device_id}{SUFFIX}").replace('/', "-"))
}

/// The file in `dir` for one attachment. `network` is `namespace/name`.
pub fn cni_path(dir: &Path, network: &str, container_id: &str, ifname: &str) -> PathBuf {
    dir.join(format!("{network}-{container_id}_{ifname}").replace('/', "-"))
}

/// Each file that a device plugin has in `dir` for a PCI function, with that function's address.
pub fn plugin_files(dir: &Path) -> Result<Vec<(PciAddress, PathBuf)>, Error> {
    let file = |name: String| {
        let (_, id) = name.strip_suffix(SUFFIX)?.rsplit_once('-')?;
        Some((id.parse().ok()?, dir.join(&name)))
    };
    Ok(entries(dir)?.into_iter().filter_map(file).collect())
}

/// What one file says.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceInfo {
    /// `pci`, `vdpa`, `vhost-user` or `memif`.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The specification's version.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Present when the kind is `pci`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci: Option<Pci>,
    /// Present when the kind is `vdpa`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vdpa: Option<Vdpa>,
    /// The other kinds' sections, passed on untouched.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A PCI function.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Pci {
    /// Its address.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pci_address: String,
    /// Its RDMA devices, with commas between them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rdma_device: String,
    /// The other keys, passed on untouched.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A vDPA device.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Vdpa {
    /// Its name on the vDPA bus.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub parent_device: String,
    /// `vhost` or `virtio`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub driver: String,
    /// Its device node.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// The address of the function that it belongs to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pci_address: String,
    /// The other keys, passed on untouched.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl From<Pci> for DeviceInfo {
    fn from(pci: Pci) -> Self {
        Self { kind: "pci".into(), version: VERSION.into(), pci: Some(pci), ..Self::default() }
    }
}

impl From<Vdpa> for DeviceInfo {
    fn from(vdpa: Vdpa) -> Self {
        Self { kind: "vdpa".into(), version: VERSION.into(), vdpa: Some(vdpa), ..Self::default() }
    }
}

impl DeviceInfo {
    /// Reads a file of at most 64 KiB. A missing one is `None`.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let Some(bytes) = optional(path, ferrule_files::read(path, MAX_BYTES))? else {
            return Ok(None);
        };
        serde_json::from_slice(&bytes).map_err(|cause| Error::io("parse", path, cause.into()))
    }

    /// Replaces `path` by rename with a read-only file, making its folder if need be.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let replace = || -> io::Result<()> {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            ferrule_files::replace(path, 0o444, |file| file.write_all(&serde_json::to_vec(self)?))
        };
        replace().map_err(|cause| Error::io("write", path, cause))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_plugins_file_has_the_name_mode_and_bytes_that_readers_expect() {
        let dir = tempfile::tempdir().unwrap();
        let path = plugin_path(dir.path(), "intel.com/fast-net", "0000:03:02.0");
        let info = DeviceInfo::from(Pci { pci_address: "0000:03:02.0".into(), ..Pci::default() });
        assert_eq!(DeviceInfo::read(&path).unwrap(), None);
        info.write(&path).unwrap();
        info.write(&path).unwrap();

        assert_eq!(entries(dir.path()).unwrap(), ["intel.com-fast-net-0000:03:02.0-device.json"]);
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            r#"{"type":"pci","version":"1.1.0","pci":{"pci-address":"0000:03:02.0"}}"#
        );
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o222, 0);
        assert_eq!(DeviceInfo::read(&path).unwrap(), Some(info));
        assert_eq!(plugin_files(dir.path()).unwrap(), [("03:02.0".parse().unwrap(), path)]);
    }

    #[test]
    fn names_cannot_leave_the_folder() {
        assert_eq!(
            cni_path(Path::new("/d"), "ns/net", "abc", "net1"),
            Path::new("/d/ns-net-abc_net1")
        );
        assert_eq!(plugin_path(Path::new("/d"), "/a", "../b"), Path::new("/d/-a-..-b-device.json"));
    }

    #[test]
    fn other_kinds_pass_through() {
        let text = r#"{"type":"memif","version":"1.1.0","memif":{"role":"master"}}"#;
        let info: DeviceInfo = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&info).unwrap(), text);
    }
}
