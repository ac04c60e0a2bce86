//! What a link's driver says of itself. Netlink has no such request, so this is ethtool's ioctl.

use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl};

use crate::{Link, Netlink, Result, wire};

// From linux/sockios.h and linux/ethtool.h.
const SIOCETHTOOL: Opcode = 0x8946;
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

/// `struct ethtool_drvinfo`.
#[repr(C)]
struct Answer {
    command: u32,
    texts: [[u8; 32]; 5],
    counts: [u32; 8],
}

/// `struct ifreq`, padded to its largest member.
#[repr(C)]
struct Request {
    name: [u8; 16],
    answer: *mut Answer,
    padding: [u8; 24],
}

impl Netlink {
    /// Asks the driver of the link `name`.
    pub fn driver_info(&self, name: &str) -> Result<DriverInfo> {
        let mut answer = Answer { command: ETHTOOL_GDRVINFO, texts: [[0; 32]; 5], counts: [0; 8] };
        let mut request = Request { name: [0; 16], answer: &raw mut answer, padding: [0; 24] };
        request.name[..15]
            .get_mut(..name.len())
            .ok_or(Errno::NODEV)?
            .copy_from_slice(name.as_bytes());
        #[expect(unsafe_code)]
        // SAFETY: SIOCETHTOOL takes an `ifreq`, and this command writes one `ethtool_drvinfo`
        // through its pointer. Both have the kernel's layout and outlive the call.
        unsafe { ioctl(self.fd(), Updater::<SIOCETHTOOL, Request>::new(&mut request)) }?;
        let [driver, version, firmware, bus_address, _] =
            answer.texts.map(|text| wire::text(&text));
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
