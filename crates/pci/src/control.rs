//! The writes: how many VFs a PF has, and which driver a function has. Each blocks until the
//! driver is done, which can take seconds.

use std::fs;

use sysfs_class::SysClass;

use crate::{Error, Function};

impl Function {
    /// Makes this PF have `count` VFs. Any other count destroys the present ones first, as the
    /// kernel demands.
    pub fn set_num_vfs(&self, count: u32) -> Result<(), Error> {
        let present = self.num_vfs()?;
        if present == count {
            return Ok(());
        }
        // The kernel checks the range only after the present VFs would be gone.
        let total = self.total_vfs()?;
        if count > total {
            let cause = std::io::Error::other(format!("{count} VFs is over its limit of {total}"));
            return Err(Error::io("write", &self.path().join("sriov_numvfs"), cause));
        }
        if present != 0 && count != 0 {
            self.write("sriov_numvfs", "0")?;
        }
        self.write("sriov_numvfs", &count.to_string())?;
        // The write succeeds if the driver makes any at all.
        match self.num_vfs()? {
            made if made == count => Ok(()),
            made => {
                let cause = std::io::Error::other(format!(
                    "the driver made {made} VFs of {count}; see dmesg"
                ));
                Err(Error::io("write", &self.path().join("sriov_numvfs"), cause))
            }
        }
    }

    /// Detaches the driver, if there is one.
    pub fn unbind(&self) -> Result<(), Error> {
        match self.driver()? {
            Some(_) => self.write("driver/unbind", &self.address().to_string()),
            None => Ok(()),
        }
    }

    /// Hands the function to `driver`, which must be loaded. If that fails, the former driver
    /// gets it back. No `driver_override` is left behind.
    pub fn bind(&self, driver: &str) -> Result<(), Error> {
        let former = self.driver()?;
        if former.as_deref() == Some(driver) {
            return Ok(());
        }
        let refused = Error::NotBound { address: self.address(), driver: driver.to_owned() };
        let loaded = crate::sysfs::entries(&self.sysfs.root().join("bus/pci/drivers"))?;
        if !loaded.iter().any(|name| name == driver) {
            return Err(refused);
        }
        self.unbind()?;
        let probed = self.probe(driver);
        if self.driver()?.as_deref() == Some(driver) {
            return probed;
        }
        if let Some(former) = former {
            self.probe(&former)?;
        }
        probed.and(Err(refused))
    }

    /// Hands the function to the driver that the kernel would choose for it, if that is loaded.
    pub fn bind_default(&self) -> Result<(), Error> {
        self.unbind()?;
        self.probe("\n")
    }

    fn probe(&self, driver: &str) -> Result<(), Error> {
        self.write("driver_override", driver)?;
        let path = self.sysfs.root().join("bus/pci/drivers_probe");
        let probed = fs::write(&path, self.address().to_string());
        self.write("driver_override", "\n")?;
        probed.map_err(|cause| Error::io("write", &path, cause))
    }

    fn write(&self, name: &str, value: &str) -> Result<(), Error> {
        let written = self.device.write_file(name, value);
        written.map_err(|cause| Error::io("write", &self.path().join(name), cause))
    }
}
