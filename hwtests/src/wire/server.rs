//! The outside programs that answer at the far end of a measurement.

use std::net::IpAddr;
use std::process::Stdio;

use anyhow::Result;

use super::interface::Interface;
use super::remote::Server;
use crate::process::{Process, Tool, command};

impl Server {
    /// What this machine or the port lacks for it.
    pub(crate) fn lack(self, port: &Interface) -> Result<Option<String>> {
        let missing = match self {
            Self::Iperf3 => return Ok(Tool::IPERF3.lack()),
            Self::Rping => Tool::RDMA.lack().or(Tool::RPING.lack()),
        };
        if missing.is_some() {
            return Ok(missing);
        }
        Ok(port.rdma()?.is_none().then(|| "an RDMA device".into()))
    }

    /// It listens on that address alone, in the port's namespace, until it is dropped.
    pub(crate) fn start(self, port: &Interface, address: IpAddr) -> Result<Process> {
        let mut server = command(&match self {
            Self::Iperf3 => format!("iperf3 --server --bind {address}"),
            Self::Rping => format!("rping -s -P -a {address}"),
        });
        Process::spawn_in(server.stdout(Stdio::null()).stderr(Stdio::null()), port.netns())
    }
}
