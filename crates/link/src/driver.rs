//! What a link's driver says of itself. Netlink has no such request, so this is ethtool's ioctl.

use crate::{Link, Netlink, Result, wire};

/// From linux/ethtool.h. Its answer starts with texts of 32 bytes each.
const ETHTOOL_GDRVINFO: u32 = 3;

/// What `ethtool --driver` prints. A field that the driver leaves out is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DriverInfo {
    /// The driver's name.
    pub driver: String,
    /// Its version, which for a driver in the kernel's tree is the kernel's.
    pub version: String,
    /// The device's firmware version.
    pub firmware: String,
    /// The device's bus address.
    pub bus_address: String,
}

impl Netlink {
    /// Asks the driver of the link `name`.
    pub fn driver_info(&self, name: &str) -> Result<DriverInfo> {
        let answer = self.ethtool(name, ETHTOOL_GDRVINFO, &[])?;
        let bytes: Vec<u8> = answer.into_iter().take(32).flat_map(u32::to_ne_bytes).collect();
        let [driver, version, firmware, bus_address] =
            std::array::from_fn(|index| wire::text(&bytes[32 * index..][..32]));
        Ok(DriverInfo { driver, version, firmware, bus_address })
    }

    /// The bus address of the device behind `link`, on any kernel and in any namespace.
    pub fn bus_address(&self, link: &Link) -> Option<String> {
        if link.device.is_some() || link.kind.is_some() {
            return link.device.clone();
        }
        self.driver_info(&link.name)
            .ok()
            .map(|info| info.bus_address)
            .filter(|address| !address.is_empty())
    }
}
