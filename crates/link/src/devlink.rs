//! devlink, a generic netlink family: a card's firmware, and the mode of its embedded switch.

use netlink_packet_generic::constants::GENL_HDRLEN;
use netlink_packet_generic::ctrl::nlas::GenlCtrlAttrs;
use netlink_packet_generic::ctrl::{GenlCtrl, GenlCtrlCmd};
use netlink_packet_generic::{GenlFamily, GenlMessage};
use rtnetlink::packet_core::{DefaultNla, Emitable, NLA_HEADER_SIZE, Parseable, parse_u16};
use rtnetlink::sys::protocols::NETLINK_GENERIC;
use rustix::io::Errno;

use crate::{Error, Netlink, Result, transport, wire};

// From linux/devlink.h.
const DEVLINK_GENL_VERSION: u8 = 1;
const DEVLINK_CMD_ESWITCH_GET: u8 = 29;
const DEVLINK_CMD_ESWITCH_SET: u8 = 30;
pub(crate) const DEVLINK_CMD_INFO_GET: u8 = 51;
const DEVLINK_ATTR_BUS_NAME: u16 = 1;
const DEVLINK_ATTR_DEV_NAME: u16 = 2;
const DEVLINK_ATTR_ESWITCH_MODE: u16 = 25;
const DEVLINK_ATTR_INFO_VERSION_RUNNING: u16 = 101;
const DEVLINK_ATTR_INFO_VERSION_NAME: u16 = 103;
const DEVLINK_ATTR_INFO_VERSION_VALUE: u16 = 104;
const DEVLINK_ESWITCH_MODE_SWITCHDEV: u16 = 1;

/// What `devlink dev info` lists under `running` for one component, such as `fw.app.name`, of a
/// PCI function. `None` if the kernel, the driver or the card does not report it.
pub fn running_firmware(pci_address: &str, component: &str) -> Result<Option<String>> {
    Ok(ask(DEVLINK_CMD_INFO_GET, pci_address)?.and_then(|info| running(&info, component)))
}

/// Whether a PF's embedded switch is in switchdev mode. `None` if its driver has no such mode.
pub fn is_switchdev(pci_address: &str) -> Result<Option<bool>> {
    let Some(reply) = ask(DEVLINK_CMD_ESWITCH_GET, pci_address)? else { return Ok(None) };
    let mode = wire::each(&reply, DEVLINK_ATTR_ESWITCH_MODE).next();
    Ok(mode.map(|mode| parse_u16(mode.value()).ok() == Some(DEVLINK_ESWITCH_MODE_SWITCHDEV)))
}

/// Puts a PF's embedded switch in switchdev mode, or back in legacy mode.
pub fn set_switchdev(pci_address: &str, on: bool) -> Result<()> {
    let netlink = Netlink::over(transport::open(NETLINK_GENERIC)?);
    let mode = DefaultNla::new(DEVLINK_ATTR_ESWITCH_MODE, u16::from(on).to_ne_bytes().into());
    netlink.change(request(&netlink, DEVLINK_CMD_ESWITCH_SET, pci_address, Some(mode))?, 0)
}

/// The attributes of the reply, unless the kernel, the driver or the card does not know the command.
fn ask(command: u8, pci_address: &str) -> Result<Option<Vec<u8>>> {
    let netlink = Netlink::over(transport::open(NETLINK_GENERIC)?);
    match get(&netlink, command, pci_address) {
        Err(Error::Kernel { errno: Errno::NOENT | Errno::NODEV | Errno::OPNOTSUPP, .. }) => {
            Ok(None)
        }
        reply => reply.map(Some),
    }
}

pub(crate) fn get(netlink: &Netlink, command: u8, pci_address: &str) -> Result<Vec<u8>> {
    let request = request(netlink, command, pci_address, None)?;
    netlink.get(request, |reply| reply.get(GENL_HDRLEN..).map(Vec::from))
}

fn request(
    netlink: &Netlink,
    command: u8,
    pci_address: &str,
    argument: Option<DefaultNla>,
) -> Result<GenlMessage<Request>> {
    let device =
        [string(DEVLINK_ATTR_BUS_NAME, "pci")?, string(DEVLINK_ATTR_DEV_NAME, pci_address)?];
    let attributes = device.into_iter().chain(argument).collect();
    let mut request = GenlMessage::from_payload(Request { command, attributes });
    request.set_resolved_family_id(family_id(netlink, Request::family_name())?);
    Ok(request)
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

#[derive(Debug)]
struct Request {
    command: u8,
    attributes: Vec<DefaultNla>,
}

impl GenlFamily for Request {
    fn family_name() -> &'static str {
        "devlink"
    }

    fn command(&self) -> u8 {
        self.command
    }

    fn version(&self) -> u8 {
        DEVLINK_GENL_VERSION
    }
}

impl Emitable for Request {
    fn buffer_len(&self) -> usize {
        self.attributes.as_slice().buffer_len()
    }

    fn emit(&self, buffer: &mut [u8]) {
        self.attributes.as_slice().emit(buffer);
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
        assert_eq!(is_switchdev("ffff:ff:1f.7").unwrap(), None);
    }
}
