//! What is on disk for each sandbox, in upstream's paths and formats.

mod cache;
mod disk;
mod format;
mod record;
mod store;

pub use self::record::Record;
pub(crate) use self::record::Sandbox;
pub use self::store::Store;

#[cfg(test)]
mod tests;
