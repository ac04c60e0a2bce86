//! Each VF's counters, under the names and labels of sriov-network-metrics-exporter.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result};
use ferrule_link::{Link, Netlink, VfStats};
use ferrule_pci::{PciAddress, Sysfs};

use super::families::Families;
use crate::device::{Device, Kind, Port};

type Counters = Vec<(String, u64)>;

/// Reads each source once, and only if a VF needs it.
struct Reader<'a> {
    sysfs: &'a Sysfs,
    host: Netlink,
    tables: HashMap<PciAddress, HashMap<u32, VfStats>>,
    /// The netdevs on the host by name, and those in pods by PCI address.
    netdevs: [Option<HashMap<String, VfStats>>; 2],
}

pub(super) fn add(families: &Families, sysfs: &Sysfs, devices: &[Arc<Device>]) -> Result<()> {
    let host = Netlink::open()?;
    let mut reader = Reader { sysfs, host, tables: HashMap::new(), netdevs: Default::default() };
    let mut known = HashMap::new();
    for device in devices.iter().filter(|device| device.kind == Kind::Net) {
        let Some((port, index)) = device.port.as_deref().zip(device.index) else { continue };
        let counters =
            reader.counters(device, port, index).context("cannot read the VFs' counters")?;
        let numa_node = device.numa_node.map(|node| node.to_string()).unwrap_or_default();
        let labels =
            [port.name.as_deref().unwrap_or_default(), &index.to_string(), &device.id, &numa_node];
        for (name, count) in counters {
            // A vendor's file can have a name that no metric can.
            let family = known.entry(name).or_insert_with_key(|name| {
                let (name, help) = (format!("sriov_vf_{name}"), format!("The VF's {name}."));
                families.counter(&name, &["pf", "vf", "pciAddr", "numa_node"], &help).ok()
            });
            family.iter().for_each(|family| family.with_label_values(&labels).inc_by(count));
        }
    }
    Ok(())
}

impl Reader<'_> {
    /// A vendor's files come first, then the PF's table, then the VF's own netdev.
    fn counters(&mut self, device: &Device, port: &Port, index: u32) -> Result<Counters> {
        // A PF that has gone since the scan has no counters.
        let Ok(pf) = self.sysfs.function(port.address) else { return Ok(Vec::new()) };
        let from_files = pf.vf_counters(index)?;
        if !from_files.is_empty() {
            return Ok(from_files);
        }
        let in_table = self.table(port)?.get(&index).copied();
        // A driver that keeps no counters reports zeros.
        let stats = match in_table.filter(|stats| *stats != VfStats::default()) {
            None => self.netdev(device)?.or(in_table),
            counted => counted,
        };
        Ok(stats.map(named).unwrap_or_default())
    }

    fn table(&mut self, port: &Port) -> Result<&HashMap<u32, VfStats>> {
        Ok(match self.tables.entry(port.address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let link = self.host.link_by_name(port.name.as_deref().unwrap_or_default());
                let vfs = match link.and_then(|link| self.host.vfs_with_stats(link.index)) {
                    Err(error) if error.is_missing() => Vec::new(),
                    vfs => vfs?,
                };
                slot.insert(vfs.into_iter().filter_map(|vf| Some((vf.index, vf.stats?))).collect())
            }
        })
    }

    fn netdev(&mut self, device: &Device) -> Result<Option<VfStats>> {
        let Some(names) = device.function.classes().netdevs()? else { return Ok(None) };
        let slot = &mut self.netdevs[usize::from(names.is_empty())];
        if slot.is_none() {
            let by = |key: fn(Link) -> Option<String>, links: Vec<(Link, VfStats)>| {
                links.into_iter().filter_map(|(link, stats)| Some((key(link)?, stats))).collect()
            };
            *slot = Some(match names.is_empty() {
                true => by(|link| link.device, self.host.traffic_elsewhere()?),
                false => by(|link| Some(link.name), self.host.traffic()?),
            });
        }
        Ok(slot.as_ref().and_then(|all| all.get(names.first().unwrap_or(&device.id)).copied()))
    }
}

fn named(stats: VfStats) -> Counters {
    let counters = [
        ("rx_bytes", stats.rx_bytes),
        ("tx_bytes", stats.tx_bytes),
        ("rx_packets", stats.rx_packets),
        ("tx_packets", stats.tx_packets),
        ("rx_dropped", stats.rx_dropped),
        ("tx_dropped", stats.tx_dropped),
        ("rx_broadcast", stats.broadcast),
        ("rx_multicast", stats.multicast),
    ];
    counters.into_iter().map(|(name, count)| (name.into(), count)).collect()
}
