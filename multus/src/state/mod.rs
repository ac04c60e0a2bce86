//! What is on disk for each sandbox, in upstream's paths and formats.

mod cache;
mod disk;
mod ended;
mod format;
mod record;
mod store;

pub use self::record::Record;
pub(crate) use self::record::Sandbox;
pub(crate) use self::store::LOCK_TIMEOUT;
pub use self::store::Store;

#[cfg(test)]
mod tests;
