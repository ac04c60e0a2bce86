//! All that is asked of the kernel.

pub(crate) mod announce;
pub(crate) mod eligibility;
pub(crate) mod locate;
pub(crate) mod netdev;
pub(crate) mod pf;
pub(crate) mod pod;
