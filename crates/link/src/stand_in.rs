//! Lets a test answer in the kernel's place, for drivers that are not at hand.
//!
//! The namespaces are real, and each one that is [served](serve) sends its requests to the test.

use std::fmt::Debug;
use std::os::unix::fs::MetadataExt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use crate::transport::{EthtoolCommand, Transport};
use crate::{Errno, Netns, NetnsId, Result};

/// How much of the stand-in's time a monitor lets pass before it has its caller look again.
pub(crate) const MONITOR_STEP: Duration = Duration::from_millis(50);

static SERVED: RwLock<Vec<(NetnsId, Weak<dyn Kernel>)>> = RwLock::new(Vec::new());

/// What a stand-in must do.
pub trait Kernel: Debug + Send + Sync + RefUnwindSafe {
    /// Carries out an rtnetlink request, and gives the whole reply as one datagram.
    fn answer(&self, netns: NetnsId, request: &[u8]) -> Vec<u8>;
    /// Carries out an ethtool command, whose number is its first word.
    fn ethtool(
        &self,
        netns: NetnsId,
        link: &str,
        command: &mut [u32],
    ) -> std::result::Result<(), Errno>;
    /// Its clock.
    fn now(&self) -> Instant;
    /// Moves its clock on.
    fn sleep(&self, time: Duration);
}

/// Has `kernel` answer in `netns` for as long as it lives. The caller keeps the namespace alive as long.
pub fn serve(netns: &Netns, kernel: Weak<dyn Kernel>) -> Result<()> {
    let mut served = SERVED.write().unwrap_or_else(PoisonError::into_inner);
    served.retain(|(_, kernel)| kernel.strong_count() > 0);
    served.push((netns.id()?, kernel));
    Ok(())
}

/// The stand-in for the calling thread's namespace.
pub(crate) fn here() -> Option<(Arc<dyn Kernel>, NetnsId)> {
    let served = SERVED.read().unwrap_or_else(PoisonError::into_inner);
    served.first()?;
    let id = NetnsId(std::fs::metadata("/proc/thread-self/ns/net").ok()?.ino());
    served.iter().filter(|(it, _)| *it == id).find_map(|(_, kernel)| Some((kernel.upgrade()?, id)))
}

#[derive(Debug)]
pub(crate) struct Socket {
    kernel: Arc<dyn Kernel>,
    netns: NetnsId,
    reply: Mutex<Vec<u8>>,
}

impl Socket {
    pub(crate) fn open() -> Option<Self> {
        here().map(|(kernel, netns)| Self { kernel, netns, reply: Mutex::default() })
    }
}

impl Transport for Socket {
    fn send(&self, request: &[u8]) -> Result<()> {
        let reply = self.kernel.answer(self.netns, request);
        *self.reply.lock().unwrap_or_else(PoisonError::into_inner) = reply;
        Ok(())
    }

    fn receive(&self, datagram: &mut Vec<u8>) -> Result<()> {
        *datagram = std::mem::take(&mut self.reply.lock().unwrap_or_else(PoisonError::into_inner));
        if datagram.is_empty() { Err(crate::Error::Reply("none came")) } else { Ok(()) }
    }

    fn ethtool(&self, link: &str, command: &mut EthtoolCommand) -> Result<()> {
        Ok(self.kernel.ethtool(self.netns, link, command)?)
    }
}
