//! Links, VFs, addresses and routes over rtnetlink, in any network namespace.
//!
//! A [`Netlink`] is a socket in one namespace. Its calls block: the kernel carries out an rtnetlink
//! request inside `send`, so the reply is already queued when that returns and a reactor would have
//! nothing to wait for. Only change notifications arrive later, by a [`Monitor`] for blocking code
//! or by [`Events`] for tokio.
//!
//! The `rtnetlink` crates build the requests and decode the replies. Where they would lose
//! something, the module that reads it by hand says why.
//!
//! ```no_run
//! use ferrule_link::{LinkChange, Netlink, Netns, VfSetting};
//!
//! let host = Netlink::open()?;
//! let pf = host.link_by_name("ens1f0")?;
//! host.set_vf(pf.index, 3, VfSetting::Trust(true))?;
//!
//! let pod = Netns::open("/run/netns/pod")?;
//! let vf = host.link_by_name("ens1f0v3")?;
//! host.set_link(vf.index, LinkChange::new().netns(&pod).name("net1").up(true))?;
//! # Ok::<(), ferrule_link::Error>(())
//! ```

mod address;
mod attributes;
mod builder;
pub mod clock;
mod devlink;
mod driver;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod ifinfo;
mod link;
mod module;
mod monitor;
mod neighbour;
mod netns;
mod route;
mod socket;
#[cfg(feature = "stand-in")]
pub mod stand_in;
#[cfg(test)]
mod tests;
mod traffic;
mod transport;
mod tuning;
mod uevent;
mod vf;
mod vlan;
mod wire;

pub use address::Address;
pub use attributes::Attributes;
pub use devlink::{is_switchdev, running_firmware, set_switchdev};
pub use driver::DriverInfo;
pub use error::{Error, Result};
pub use link::{Link, LinkChange};
pub use module::request_module;
pub use monitor::{Event, Events, Monitor, Topic};
pub use netns::{Netns, NetnsId};
pub use route::Route;
pub use rustix::io::Errno;
pub use socket::Netlink;
pub use uevent::Uevents;
pub use vf::{Vf, VfLinkState, VfSetting, VfStats, VfVlan};
pub use vlan::{VlanLink, VlanProtocol};
