//! PCI functions as sysfs shows them, and the device-info files that describe them to CNI plugins.
//!
//! Start from a [`Sysfs`], which may be rooted anywhere. Nothing is cached: each call reads the tree.

mod address;
mod class;
mod control;
pub mod device_info;
mod error;
#[cfg(any(test, feature = "fake"))]
pub mod fake;
mod function;
mod sysfs;

pub use address::{InvalidAddress, PciAddress};
pub use class::{Classes, Netdev, Rdma, Subfunction, Vdpa};
pub use error::Error;
pub use function::{Function, IommuGroup, PcieLink, is_userspace_driver, is_vfio_driver};
pub use sysfs::Sysfs;
