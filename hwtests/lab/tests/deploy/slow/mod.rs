//! What takes minutes under emulation.

mod ansible;
mod manifests;
mod reboot;
