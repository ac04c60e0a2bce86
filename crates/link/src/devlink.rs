//! The one question that is asked of devlink, a generic netlink family.

use netlink_packet_generic::constants::GENL_HDRLEN;
use netlink_packet_generic::ctrl::nlas::GenlCtrlAttrs;
use netlink_packet_generic::ctrl::{GenlCtrl, GenlCtrlCmd};
use netlink_packet_generic::{GenlFamily, GenlMessage};
use rtnetlink::packet_core::{DefaultNla, Emitable, NLA_HEADER_SIZE, Parseable};
use rtnetlink::sys::protocols::NETLINK_GENERIC;
use rustix::io::Errno;

use crate::{Error, Netlink, Result, transport, wire};

// From linux/devlink.h.
const DEVLINK_GENL_VERSION: u8 = 1;
const DEVLINK_CMD_INFO_GET: u8 = 51;
const DEVLINK_ATTR_BUS_NAME: u16 = 1;
const DEVLINK_ATTR_DEV_NAME: u16 = 2;
const DEVLINK_ATTR_INFO_VERSION_RUNNING: u16 = 101;
const DEVLINK_ATTR_INFO_VERSION_NAME: u16 = 103;
const DEVLINK_ATTR_INFO_VERSION_VALUE: u16 = 104;

/// What `devlink dev info` lists under `running` for one component, such as `fw.app.name`, of a
/// PCI function. `None` if the kernel, the driver or the card does not report it.
pub fn running_firmware(pci_address: &str, component: &str) -> Result<Option<String>> {
    let netlink = Netlink::over(transport::open(NETLINK_GENERIC)?);
    match device_info(&netlink, pci_address) {
        Ok(info) => Ok(running(&info, component)),
        Err(Error::Kernel { errno: Errno::NOENT | Errno::NODEV | Errno::OPNOTSUPP, .. }) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The attributes of a function's `devlink dev info`.
pub(crate) fn device_info(netlink: &Netlink, pci_address: &str) -> Result<Vec<u8>> {
    let device =
        [string(DEVLINK_ATTR_BUS_NAME, "pci")?, string(DEVLINK_ATTR_DEV_NAME, pci_address)?];
    let mut request = GenlMessage::from_payload(GetInfo(device));
    request.set_resolved_family_id(family_id(netlink, GetInfo::family_name())?);
    netlink.get(request, |reply| reply.get(GENL_HDRLEN..).map(Vec::from))
}

fn family_id(netlink: &Netlink, name: &str) -> Result<u16> {
    let nlas = vec![GenlCtrlAttrs::FamilyName(name.to_owned())];
    let request = GenlMessage::from_payload(GenlCtrl { cmd: GenlCtrlCmd::GetFamily, nlas });
    netlink.get(request, |reply| {
        wire::attributes(reply.get(GENL_HDRLEN..)?).find_map(|raw| {
            match GenlCtrlAttrs::parse(&raw) {
                Ok(GenlCtrlAttrs::FamilyId(id)) => Some(id),
                _ => None,
            }
        })
    })
}

fn string(kind: u16, text: &str) -> Result<DefaultNla> {
    // The encoder panics on a length that does not fit its field.
    u16::try_from(NLA_HEADER_SIZE + text.len() + 1).or(Err(Errno::INVAL))?;
    Ok(DefaultNla::new(kind, [text.as_bytes(), b"\0"].concat()))
}

/// Asks about the device with this bus and name.
#[derive(Debug)]
struct GetInfo([DefaultNla; 2]);

impl GenlFamily for GetInfo {
    fn family_name() -> &'static str {
        "devlink"
    }

    fn command(&self) -> u8 {
        DEVLINK_CMD_INFO_GET
    }

    fn version(&self) -> u8 {
        DEVLINK_GENL_VERSION
    }
}

impl Emitable for GetInfo {
    fn buffer_len(&self) -> usize {
        self.0.as_slice().buffer_len()
    }

    fn emit(&self, buffer: &mut [u8]) {
        self.0.as_slice().emit(buffer);
    }
}

fn running(info: &[u8], component: &str) -> Option<String> {
    let version = wire::each(info, DEVLINK_ATTR_INFO_VERSION_RUNNING).find(|version| {
        wire::text_of(version.value(), DEVLINK_ATTR_INFO_VERSION_NAME).as_deref() == Some(component)
    })?;
    wire::text_of(version.value(), DEVLINK_ATTR_INFO_VERSION_VALUE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::attribute;

    #[test]
    fn the_running_version_is_chosen_over_the_stored_one() {
        let version = |kind, name: &[u8], value: &[u8]| {
            attribute(kind, &[attribute(103, name), attribute(104, value)].concat())
        };
        let info = [
            version(102, b"fw.app.name\0", b"stored\0"),
            version(101, b"fw.app\0", b"1.3.30.0\0"),
            version(101, b"fw.app.name\0", b"ICE COMMS Package\0"),
        ];
        assert_eq!(running(&info.concat(), "fw.app.name").as_deref(), Some("ICE COMMS Package"));
        assert_eq!(running(&info.concat(), "fw.mgmt"), None);
    }

    #[test]
    fn the_kernel_understands_our_requests() {
        let netlink = Netlink::over(transport::open(NETLINK_GENERIC).unwrap());
        assert_eq!(family_id(&netlink, "nlctrl").unwrap(), 16);
        assert_eq!(running_firmware("ffff:ff:1f.7", "fw.app.name").unwrap(), None);
    }
}
