use std::io;

use rtnetlink::sys::protocols::NETLINK_KOBJECT_UEVENT;
use rtnetlink::sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket};
use rustix::io::Errno;

use crate::{Error, Result, wire};

/// The kernel's own group. udev repeats events on the next one.
const KERNEL_GROUP: u32 = 1;

/// The kernel's announcements of devices that come, go or change driver.
pub struct Uevents(TokioSocket);

impl Uevents {
    /// Subscribes on the current runtime.
    pub fn open() -> Result<Self> {
        let subscribe = || -> io::Result<_> {
            let mut socket = TokioSocket::new(NETLINK_KOBJECT_UEVENT)?;
            socket.socket_mut().bind(&SocketAddr::new(0, KERNEL_GROUP))?;
            Ok(Self(socket))
        };
        subscribe().map_err(Error::system("subscribe to uevents"))
    }

    /// Waits for an event in one of these subsystems, or for word that events were lost.
    pub async fn changed(&mut self, subsystems: &[&str]) -> Result<()> {
        loop {
            match self.0.recv_from_full().await {
                Ok((event, _)) => {
                    if subsystem(&event).is_some_and(|name| subsystems.contains(&name.as_str())) {
                        return Ok(());
                    }
                }
                Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => return Ok(()),
                Err(error) => return Err(Error::system("read uevents")(error)),
            }
        }
    }
}

/// An event is `action@path` and then `KEY=value` pairs, each ended by a NUL.
pub(crate) fn subsystem(event: &[u8]) -> Option<String> {
    event.split(|&byte| byte == 0).find_map(|pair| pair.strip_prefix(b"SUBSYSTEM=")).map(wire::text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subsystem_is_read_from_its_own_pair_however_the_event_is_cut() {
        let event = b"bind@/devices/SUBSYSTEM=x\0ACTION=bind\0SUBSYSTEM=pci\0DRIVER=\xff\0";
        assert_eq!(subsystem(event).as_deref(), Some("pci"));
        for length in 0..event.len() {
            assert!("pci".starts_with(&subsystem(&event[..length]).unwrap_or_default()));
        }
    }
}
