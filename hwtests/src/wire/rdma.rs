//! The RDMA device behind an interface, as iproute2's `rdma` lists it. sysfs would show only the
//! namespace that it was mounted in, and soft RoCE lies under no PCI function there.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::interface::Interface;
use crate::process::ask;

/// Its name and GUID are not kept, since each may hold a MAC in a form that redaction would miss.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct RdmaDevice {
    /// That of its port, such as `ACTIVE`.
    pub state: String,
    pub has_guid: bool,
}

impl Interface {
    pub(crate) fn rdma(&self) -> Result<Option<RdmaDevice>> {
        // Asking would load the kernel's RDMA modules.
        if !Path::new("/sys/class/infiniband").exists() {
            return Ok(None);
        }
        let list = |what| ask(self.netns(), &format!("rdma -j {what} show"));
        find(&list("link")?, &list("dev")?, &self.link()?.name).context("what rdma lists")
    }
}

fn find(links: &str, devices: &str, netdev: &str) -> Result<Option<RdmaDevice>> {
    let [links, devices] = [links, devices].map(serde_json::from_str::<Vec<Value>>);
    let Some(link) = links?.into_iter().find(|link| link["netdev"] == netdev) else {
        return Ok(None);
    };
    let device = devices?.into_iter().find(|device| device["ifname"] == link["ifname"]);
    let guid = device.as_ref().and_then(|device| device["node_guid"].as_str()).unwrap_or("");
    Ok(Some(RdmaDevice {
        state: link["state"].as_str().unwrap_or("unknown").into(),
        has_guid: guid.chars().any(|digit| !"0:".contains(digit)),
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn only_the_interfaces_own_device_counts(guid in prop_oneof![Just(0), any::<u16>()], cut in 0..40_usize) {
            let links = json!([
                {"ifname": "a", "state": "DOWN"},
                {"ifname": "b", "state": "ACTIVE", "netdev": "net1"},
            ]).to_string();
            let devices = json!([
                {"ifname": "a", "node_guid": "0000:0000:0000:0001"},
                {"ifname": "b", "node_guid": format!("0000:{guid:04x}:0000:0000")},
            ]).to_string();
            let expected = RdmaDevice { state: "ACTIVE".into(), has_guid: guid != 0 };
            prop_assert_eq!(find(&links, &devices, "net1").unwrap(), Some(expected));
            prop_assert_eq!(find(&links, &devices, "net2").unwrap(), None);
            prop_assert!(find(&links[..cut], &devices, "net1").is_err());
        }
    }
}
