//! `sriov` on real drivers, called as a runtime would call it.
//!
//! Each test ends by comparing the VFs, the PFs, the host's links and the stores with how they began.

mod changes;
mod kills;
mod leaks;
mod links;
mod options;
mod peers;
mod reclaim;
mod rig;
mod slow;
mod transcript;
mod udev;
