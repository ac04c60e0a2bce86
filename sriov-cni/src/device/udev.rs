//! Letting udev finish with a netdev that has just appeared.
//!
//! udev gives it its lasting name and MAC. A record made before then would hold the kernel's
//! passing ones, and release would put those back over udev's.

use ferrule_host::{DeviceUse, UDEV_TIMEOUT, awaits_udev};
use ferrule_pci::Function;

use crate::context::Context;
use crate::device::retry::{Failure, retry};
use crate::error::{Error, Result, Step};

/// How the host has the function, once udev has named its netdevs or has had its time.
pub(crate) fn settled_use(cx: &Context, function: &Function) -> Result<DeviceUse> {
    let read = || DeviceUse::read(function).step("inspect the device");
    let settled = retry(UDEV_TIMEOUT, || match read()? {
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
    awaits_udev(|| cx.host.link_by_name(name).ok().map(|link| link.index))
}
