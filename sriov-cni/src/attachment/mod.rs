//! An attachment's life, in an order that survives a kill at any point.

pub(crate) mod acquire;
pub(crate) mod cleanup;
pub(crate) mod recover;
pub(crate) mod release;
