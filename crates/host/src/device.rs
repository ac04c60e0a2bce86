//! Who has a PCI function, as its driver and its netdevs tell.

use ferrule_pci::{Error, Function, is_userspace_driver};

/// Who has a VF, or any other function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DeviceUse {
    /// It has no driver, so no one has it.
    Unbound,
    /// The host has it. [`LinkUses`](crate::LinkUses) says what for.
    OnHost {
        /// Its netdevs, of which there is at least one.
        netdevs: Vec<String>,
    },
    /// Its netdevs are all in other network namespaces.
    InNamespace {
        /// Its kernel driver.
        driver: String,
    },
    /// It has no netdev anywhere: its driver is still starting, or makes none, as with vDPA.
    NoNetdev {
        /// Its kernel driver.
        driver: String,
    },
    /// It is set aside for a process, which may or may not have opened it.
    Userspace {
        /// vfio-pci, a variant of it, or a uio driver.
        driver: String,
    },
}

impl DeviceUse {
    /// Reads it from sysfs.
    pub fn read(function: &Function) -> Result<Self, Error> {
        match function.classes().netdevs()? {
            Some(netdevs) if !netdevs.is_empty() => Ok(Self::OnHost { netdevs }),
            netdevs => Ok(Self::of(function.driver()?.as_deref(), netdevs)),
        }
    }

    /// The same for a caller that has read the driver and [the netdevs](ferrule_pci::Classes::netdevs).
    pub fn of(driver: Option<&str>, netdevs: Option<Vec<String>>) -> Self {
        match (driver.map(str::to_owned), netdevs) {
            (_, Some(netdevs)) if !netdevs.is_empty() => Self::OnHost { netdevs },
            (None, _) => Self::Unbound,
            (Some(driver), _) if is_userspace_driver(&driver) => Self::Userspace { driver },
            (Some(driver), Some(_)) => Self::InNamespace { driver },
            (Some(driver), None) => Self::NoNetdev { driver },
        }
    }

    /// Its netdevs that are on the host.
    pub fn netdevs(&self) -> &[String] {
        match self {
            Self::OnHost { netdevs } => netdevs,
            _ => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use ferrule_pci::fake::Tree;

    use super::*;

    #[test]
    fn a_driver_and_its_netdevs_tell_who_has_a_function() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path());
        let vf = |n: u32| tree.function(&format!("01:10.{n}"), 0x8086, 0x1889);
        vf(0);
        vf(1).driver("iavf").netdev("vf1");
        vf(2).driver("iavf").netdev("vf2").without("net/vf2");
        vf(3).driver("iavf");
        vf(4).driver("vfio-pci");

        let vfs = tree.sysfs().functions().unwrap();
        assert_eq!(
            vfs.iter().map(|vf| DeviceUse::read(vf).unwrap()).collect::<Vec<_>>(),
            [
                DeviceUse::Unbound,
                DeviceUse::OnHost { netdevs: vec!["vf1".into()] },
                DeviceUse::InNamespace { driver: "iavf".into() },
                DeviceUse::NoNetdev { driver: "iavf".into() },
                DeviceUse::Userspace { driver: "vfio-pci".into() },
            ]
        );
    }
}
