//! The programs under test, run from outside as a runtime and a kubelet would run them.

mod api_server;
mod cni;
mod config;
mod kubelet;
mod node;
mod programs;

pub(crate) use cni::{Attachment, IFNAME, Reply};
pub(crate) use config::{Config, NETWORK, describe};
pub(crate) use kubelet::{DevicePlugin, RESOURCE_PREFIX};
pub(crate) use node::Node;
pub(crate) use programs::Programs;
