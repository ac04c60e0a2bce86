//! How the host uses a link or a VF.
//!
//! This crate lists the uses and judges none. What is too much depends on what the caller is about
//! to do, so each caller says which uses it refuses.
//!
//! | Question | Answer | Read from |
//! |---|---|---|
//! | What would the host lose with this link? | [`LinkUses`] | Three netlink dumps |
//! | Who has this VF? | [`DeviceUse`] | sysfs |
//! | Does the node reach the world through this netdev? | [`DefaultRoutes`] | One dump, and sysfs |
//! | Is udev still at work on this link? | [`awaits_udev`] | `/run/udev` |

mod default_routes;
mod device;
mod link;
mod namespaces;
mod udev;

pub use default_routes::{DefaultRoutes, Uplinks};
pub use device::DeviceUse;
pub use link::{LinkUse, LinkUses};
pub use namespaces::NamespaceError;
pub use udev::{UDEV_TIMEOUT, awaits_udev};
