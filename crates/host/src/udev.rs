//! Whether udev is done with a link. It gives a new one its lasting name and MAC, over any others.

use std::fs;
use std::path::Path;
use std::time::Duration;

/// How long udev is given. It takes longer only when something else has stalled it.
pub const UDEV_TIMEOUT: Duration = Duration::from_secs(5);
/// Present while udev has events to handle.
const QUEUE: &str = "/run/udev/queue";

/// Whether udev may still change a link. `index` is called only while udev is busy, and gives
/// `None` for a link that has been renamed just now.
pub fn awaits_udev(index: impl FnOnce() -> Option<u32>) -> bool {
    let entry = |index| fs::read_to_string(format!("/run/udev/data/n{index}")).ok();
    Path::new(QUEUE).exists()
        && index()
            .and_then(entry)
            .is_none_or(|entry| entry.contains("ID_PROCESSING=") || entry.contains("ID_RENAMING="))
}
