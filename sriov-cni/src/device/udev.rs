//! Letting udev finish with a netdev that has just appeared.
//!
//! udev gives it its lasting name and MAC. A record made before then would hold the kernel's
//! passing ones, and release would put those back over udev's.

use std::fs;
use std::path::Path;
use std::time::Duration;

use ferrule_host::DeviceUse;
use ferrule_pci::Function;

use crate::context::Context;
use crate::device::retry::{Failure, retry};
use crate::error::{Error, Result, Step};

const DEADLINE: Duration = Duration::from_secs(5);
/// Present while udev has events to handle.
const QUEUE: &str = "/run/udev/queue";

/// How the host has the function, once udev has named its netdevs or has had its time.
pub(crate) fn settled_use(cx: &Context, function: &Function) -> Result<DeviceUse> {
    let read = || DeviceUse::read(function).step("inspect the device");
    let settled = retry(DEADLINE, || match read()? {
        DeviceUse::OnHost { netdevs } if netdevs.iter().any(|name| is_pending(cx, name)) => {
            Err(Failure::Passing(Error::NotYet(format!("udev has yet to name {}", netdevs[0]))))
        }
        settled => Ok(settled),
    });
    match settled {
        Err(late @ Error::NotYet(_)) => {
            cx.log.warning(late);
            read()
        }
        settled => settled,
    }
}

fn is_pending(cx: &Context, name: &str) -> bool {
    if !Path::new(QUEUE).exists() {
        return false;
    }
    // A link that is not found has been renamed just now.
    let Ok(link) = cx.host.link_by_name(name) else { return true };
    match fs::read_to_string(format!("/run/udev/data/n{}", link.index)) {
        Ok(entry) => entry.contains("ID_PROCESSING=") || entry.contains("ID_RENAMING="),
        Err(_) => true,
    }
}
