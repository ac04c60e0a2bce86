//! Each pool's side of the conversation with the kubelet, over the device plugin API.

mod address;
pub(crate) mod authority;
mod endpoint;
mod handshake;
mod holders;
mod registration;
mod resource;
mod service;
mod socket;

pub(crate) use address::{Mode, Placement};
pub(crate) use endpoint::Endpoint;
pub(crate) use handshake::Handshake;
pub(crate) use holders::read_holders;
pub(crate) use registration::Registrar;
pub(crate) use resource::Resource;
pub(crate) use socket::SocketFile;
