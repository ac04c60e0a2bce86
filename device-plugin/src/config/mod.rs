//! The pools and policies, from text to values that are known to be good.

mod document;
mod file;
mod migration;
mod policy;
mod pool;
mod selector;
#[cfg(test)]
mod tests;
mod validate;
mod values;

pub(crate) use document::Config;
pub(crate) use file::ConfigFile;
pub use migration::migration_notes;
pub(crate) use policy::{Driver, Labels, Nic, Policy};
pub(crate) use pool::{AllocationPolicy, Pool};
pub(crate) use selector::{Grants, Selector, Standing};
pub use validate::{Validated, validate_pools};
