//! The one question that is asked of devlink, a generic netlink family.

use std::time::Duration;

use rtnetlink::packet_core::{NLA_HEADER_SIZE, NLM_F_REQUEST, NLMSG_ERROR, parse_u16};
use rtnetlink::sys::{Socket, protocols::NETLINK_GENERIC};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::{Error, Result, wire};

const REPLY_DEADLINE: Duration = Duration::from_secs(10);

// From linux/genetlink.h and linux/devlink.h.
const GENL_HEADER: usize = 4;
const GENL_ID_CTRL: u16 = 16;
const CTRL_CMD_GETFAMILY: u8 = 3;
const CTRL_ATTR_FAMILY_ID: u16 = 1;
const CTRL_ATTR_FAMILY_NAME: u16 = 2;
const DEVLINK_CMD_INFO_GET: u8 = 51;
const DEVLINK_ATTR_BUS_NAME: u16 = 1;
const DEVLINK_ATTR_DEV_NAME: u16 = 2;
const DEVLINK_ATTR_INFO_VERSION_RUNNING: u16 = 101;
const DEVLINK_ATTR_INFO_VERSION_NAME: u16 = 103;
const DEVLINK_ATTR_INFO_VERSION_VALUE: u16 = 104;

/// What `devlink dev info` lists under `running` for one component, such as `fw.app.name`, of a
/// PCI function. `None` if the kernel, the driver or the card does not report it.
pub fn running_firmware(pci_address: &str, component: &str) -> Result<Option<String>> {
    let socket = Socket::new(NETLINK_GENERIC).map_err(Error::system("open a netlink socket"))?;
    set_socket_timeout(&socket, Timeout::Recv, Some(REPLY_DEADLINE))
        .map_err(Error::system("set a netlink deadline"))?;
    let device = [(DEVLINK_ATTR_BUS_NAME, "pci"), (DEVLINK_ATTR_DEV_NAME, pci_address)];
    let info = family(&socket, "devlink")
        .and_then(|devlink| ask(&socket, devlink, DEVLINK_CMD_INFO_GET, &device));
    match info {
        Ok(info) => Ok(running(&info, component)),
        Err(Error::Kernel { errno: Errno::NOENT | Errno::NODEV | Errno::OPNOTSUPP, .. }) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

fn family(socket: &Socket, name: &str) -> Result<u16> {
    let reply = ask(socket, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, &[(CTRL_ATTR_FAMILY_NAME, name)])?;
    let id = wire::each(&reply, CTRL_ATTR_FAMILY_ID).find_map(|id| parse_u16(id.value()).ok());
    id.ok_or(Error::Reply("it names no family"))
}

/// Sends a command whose attributes are strings, and returns the reply's attributes.
fn ask(socket: &Socket, family: u16, command: u8, strings: &[(u16, &str)]) -> Result<Vec<u8>> {
    let mut payload = vec![command, 1, 0, 0];
    for (kind, text) in strings {
        let length = u16::try_from(NLA_HEADER_SIZE + text.len() + 1).or(Err(Errno::INVAL))?;
        payload.extend([&length.to_ne_bytes(), &kind.to_ne_bytes(), text.as_bytes()].concat());
        payload.resize((payload.len() + 1).next_multiple_of(4), 0);
    }
    let length = u32::try_from(16 + payload.len()).or(Err(Errno::INVAL))?.to_ne_bytes();
    let request =
        [&length[..], &family.to_ne_bytes(), &NLM_F_REQUEST.to_ne_bytes(), &[0; 8], &payload];
    socket.send(&request.concat(), 0).map_err(Error::system("send a netlink request"))?;

    let (datagram, _) = socket.recv_from_full().map_err(Error::system("read a netlink reply"))?;
    let reply = wire::messages(&datagram).next().ok_or(Error::Reply("it is too short"))?;
    if reply.message_type() == NLMSG_ERROR {
        wire::status(&reply)?;
    }
    Ok(reply.payload().get(GENL_HEADER..).unwrap_or_default().to_vec())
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
        assert_eq!(family(&Socket::new(NETLINK_GENERIC).unwrap(), "nlctrl").unwrap(), GENL_ID_CTRL);
        assert_eq!(running_firmware("ffff:ff:1f.7", "fw.app.name").unwrap(), None);
    }
}
