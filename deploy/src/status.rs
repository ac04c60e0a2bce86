//! `ferrule status`. The records say whose a VF is; the kernel says what it is like.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use ferrule_cni::{Mac, printable};
use ferrule_link::{Link, Netlink, Netns};
use ferrule_pci::{Function, PciAddress};
use ferrule_sriov::Summary;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::node::NodeArgs;
use crate::node::records::Records;
use crate::output::{Format, print, print_json};

#[derive(Debug, Args)]
pub(crate) struct Status {
    /// How to print it
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    node: NodeArgs,
}

#[derive(Debug, Default, Serialize)]
struct Row {
    device: Option<PciAddress>,
    pf: Option<String>,
    vf: Option<u32>,
    driver: Option<String>,
    pod: Option<String>,
    container: Option<String>,
    network: Option<String>,
    /// In the pod, else on the host.
    interface: Option<String>,
    vlan: Option<u32>,
    mac: Option<Mac>,
    addresses: Vec<String>,
}

impl Status {
    pub(crate) fn run(self) -> Result<()> {
        let node = self.node.open()?;
        let netlink = Netlink::open()?;
        let links = netlink.links()?;
        let mut rows = Vec::new();
        for function in node.sriov.sysfs.functions()? {
            if function.num_vfs()? > 0 {
                rows.extend(vfs_of(&function, &netlink, &links)?);
            }
        }
        let records = node.records()?;
        let places: HashMap<_, _> = rows.iter().filter_map(|row| row.device).zip(0..).collect();
        for attachment in &records.devices {
            let held = attachment.device.filter(|_| attachment.holds_device);
            // A whole PF, a VF inside a VM or a former owner's record gets a row of its own.
            let index = held.and_then(|device| places.get(&device).copied()).unwrap_or_else(|| {
                let device = attachment.device;
                let driver =
                    device.and_then(|at| node.sriov.sysfs.function(at).ok()?.driver().ok()?);
                rows.push(Row { device, driver, ..Row::default() });
                rows.len() - 1
            });
            rows[index].attach(attachment, &records);
        }
        match self.output {
            Format::Json => print_json(&rows)?,
            Format::Table if rows.is_empty() => print("This node has no VF.")?,
            Format::Table => print(table(&rows)?.trim_end())?,
        }
        Ok(())
    }
}

fn vfs_of(pf: &Function, netlink: &Netlink, links: &[Link]) -> Result<Vec<Row>> {
    let link = |name: Option<&String>| links.iter().find(|link| Some(&link.name) == name);
    let uplink = pf.uplink()?;
    let settings = link(uplink.as_ref()).map(|link| netlink.vfs(link.index)).transpose()?;
    let row = |(index, vf): (u32, Function)| {
        let setting = settings.iter().flatten().find(|setting| setting.index == index);
        let netdev = link(vf.netdevs()?.first());
        let administrative = setting.map(|setting| Mac(setting.mac)).filter(|mac| !mac.is_zero());
        Ok(Row {
            device: Some(vf.address()),
            pf: Some(uplink.clone().unwrap_or_else(|| pf.address().to_string())),
            vf: Some(index),
            driver: vf.driver()?,
            interface: netdev.map(|link| link.name.clone()),
            vlan: setting.map(|setting| setting.vlan.id).filter(|id| *id != 0),
            mac: netdev.and_then(|link| link.mac).map(Mac).or(administrative),
            ..Row::default()
        })
    };
    (0..).zip(pf.vfs()?).map(row).collect()
}

impl Row {
    fn attach(&mut self, attachment: &Summary, records: &Records) {
        let ifname = attachment.ifname.as_str();
        let mut delegates = records.sandbox_of(attachment).into_iter().flat_map(|it| &it.delegates);
        let definition = delegates.find(|delegate| delegate.ifname.as_str() == ifname);
        self.pod = records.pod_of(attachment);
        self.container = Some(attachment.container_id.clone());
        self.network = definition
            .map(|delegate| delegate.name.clone())
            .or_else(|| Some(attachment.network.clone()).filter(|name| !name.is_empty()));
        // A former owner's path may be another pod's by now.
        let netns = attachment.netns.as_deref().filter(|_| attachment.holds_device);
        let recorded = || attachment.addresses.iter().map(ToString::to_string).collect();
        match netns.and_then(|netns| in_pod(netns, ifname).ok()) {
            Some((mac, addresses)) => {
                (self.interface, self.mac, self.addresses) = (Some(ifname.into()), mac, addresses)
            }
            // A VF with a userspace driver has no netdev to ask.
            None if netns.is_some()
                && attachment.host_ifname.is_empty()
                && self.driver.is_some() =>
            {
                (self.interface, self.addresses) = (Some(ifname.into()), recorded())
            }
            // The pod has lost its interface, but its addresses are still taken.
            None => (self.interface, self.addresses) = (None, recorded()),
        }
    }

    fn cells(&self) -> [String; 10] {
        fn cell(value: Option<impl ToString>) -> String {
            value.map_or("-".into(), |value| printable(&value.to_string()))
        }
        let container = self.container.as_ref().map(|id| format!("{id:.13}"));
        [
            cell(self.device),
            cell(self.pf.as_ref()),
            cell(self.vf),
            cell(self.driver.as_ref()),
            cell(self.pod.clone().or(container)),
            cell(self.network.as_ref()),
            cell(self.interface.as_deref().or(self.container.as_ref().map(|_| "(lost)"))),
            cell(self.vlan),
            cell(self.mac),
            cell(Some(self.addresses.join(",")).filter(|list| !list.is_empty())),
        ]
    }
}

fn in_pod(netns: &Path, ifname: &str) -> Result<(Option<Mac>, Vec<String>)> {
    let netlink = Netlink::open_in(&Netns::open(netns)?)?;
    let link = netlink.link_by_name(ifname)?;
    let is_automatic =
        |address| matches!(address, std::net::IpAddr::V6(v6) if v6.is_unicast_link_local());
    let addresses = netlink.addresses()?.into_iter();
    let addresses =
        addresses.filter(|it| it.link == link.index && !is_automatic(it.address.addr()));
    Ok((link.mac.map(Mac), addresses.map(|it| it.address.to_string()).collect()))
}

fn table(rows: &[Row]) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "DEVICE\tPF\tVF\tDRIVER\tPOD\tNETWORK\tINTERFACE\tVLAN\tMAC\tADDRESSES")?;
    for row in rows {
        writeln!(table, "{}", row.cells().join("\t"))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_two_spaces_apart_whatever_a_cell_holds() {
        let row = Row { pod: Some("ns/a\tb".into()), vf: Some(123), ..Row::default() };
        assert_eq!(
            table(&[row]).unwrap(),
            "DEVICE  PF  VF   DRIVER  POD     NETWORK  INTERFACE  VLAN  MAC  ADDRESSES\n\
             -       -   123  -       ns/a b  -        -          -     -    -\n"
        );
    }
}
