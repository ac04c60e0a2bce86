//! An attachment's life, in an order that survives a kill at any point.
//!
//! `acquire` gets a device, `attach` records it and gives it to the pod, and `release` undoes the
//! record. `cleanup` releases what no DEL came for, if the `evidence` proves it dead. `recover`
//! takes back a device whose record is lost.

pub(crate) mod acquire;
pub(crate) mod attach;
pub(crate) mod cleanup;
pub(crate) mod evidence;
pub(crate) mod recover;
pub(crate) mod release;
