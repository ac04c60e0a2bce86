//! The VF, its PF and the pod's namespace. These modules read records and never write one.

mod announce;
pub(crate) mod eligibility;
pub(crate) mod locate;
pub(crate) mod mac;
pub(crate) mod master;
pub(crate) mod netdev;
pub(crate) mod pf;
pub(crate) mod pod;
pub(crate) mod quirks;
pub(crate) mod restore;
mod retry;
mod udev;
