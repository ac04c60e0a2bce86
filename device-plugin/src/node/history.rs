//! What earlier scans add to the latest one.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use ferrule_cni::files;
use ferrule_pci::{PciAddress, is_userspace_driver};

use super::scan::Scan;
use crate::device::Carrier;

/// How long the default route must have gone another way before a device stops being an uplink.
const UPLINK_HOLD: Duration = Duration::from_secs(600);
/// A PF passes through having no VFs whenever their number is changed.
const PF_HOLD: Duration = Duration::from_secs(60);
/// The uplinks' ids, one on each line, so that a restart while the route is down offers none.
const UPLINKS_FILE: &str = ".sriovdp-uplinks";
const MAX_FILE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct History {
    /// By device id, when each last had the role.
    uplinks: BTreeMap<String, Instant>,
    parents: BTreeMap<String, Instant>,
    /// Each port's carrier, and when it changed unless it was so from the start.
    carriers: HashMap<PciAddress, (bool, Option<Instant>)>,
    saved: String,
}

impl History {
    pub(super) fn load(dir: &Path) -> Self {
        let bytes =
            ferrule_files::read(&dir.join(UPLINKS_FILE), MAX_FILE_BYTES).unwrap_or_default();
        let saved = ferrule_files::text(&bytes).into_owned();
        let uplinks = saved.lines().map(|id| (id.to_owned(), Instant::now())).collect();
        Self { uplinks, saved, ..Self::default() }
    }

    pub(super) fn save(&mut self, dir: &Path) -> Result<()> {
        let text: String = self.uplinks.keys().flat_map(|id| [id, "\n"]).collect();
        if text != self.saved {
            files::create_dir(dir, 0o755)?;
            files::replace(&dir.join(UPLINKS_FILE), text.as_bytes(), 0o644)?;
            self.saved = text;
        }
        Ok(())
    }

    pub(super) fn apply(&mut self, scan: &mut Scan, now: Instant) {
        if !scan.has_default_route {
            self.uplinks.values_mut().for_each(|seen| *seen = now);
        }
        self.uplinks.retain(|_, seen| now - *seen < UPLINK_HOLD);
        let mut carriers = HashMap::new();
        for device in &mut scan.devices {
            // Whoever bound it so has taken it from the host on purpose.
            if device.wiring.driver.as_deref().is_some_and(is_userspace_driver) {
                self.uplinks.remove(&device.id);
            }
            device.is_uplink = remember(&mut self.uplinks, &device.id, device.is_uplink, now);
            device.has_vfs = remember(&mut self.parents, &device.id, device.has_vfs, now);

            let Some((port, up)) =
                device.port.as_ref().and_then(|port| Some((port.address, port.has_carrier?)))
            else {
                continue;
            };
            let changed = self
                .carriers
                .get(&port)
                .and_then(|&(was, at)| if was == up { at } else { Some(now) });
            carriers.insert(port, (up, changed));
            device.carrier =
                Some(Carrier { up, steady_for: changed.map_or(Duration::MAX, |at| now - at) });
        }
        self.carriers = carriers;
        // After the loop, so that the hold outlasts a quiet spell between two scans.
        self.parents.retain(|_, seen| now - *seen < PF_HOLD);
    }
}

/// Whether the device has the role, or is remembered to have had it.
fn remember(
    holders: &mut BTreeMap<String, Instant>,
    id: &str,
    has_role: bool,
    now: Instant,
) -> bool {
    if has_role {
        holders.insert(id.to_owned(), now);
    }
    holders.contains_key(id)
}
