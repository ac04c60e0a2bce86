//! Waiting for a state that the kernel does not announce.

use std::thread;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(20);

/// Repeats `probe` until it is true or `limit` has passed, and says which. It runs at least once.
pub(crate) fn poll<E>(
    limit: Duration,
    mut probe: impl FnMut() -> Result<bool, E>,
) -> Result<bool, E> {
    let deadline = Instant::now() + limit;
    loop {
        // Read before the probe, so that a slow one is followed by another.
        let late = Instant::now() >= deadline;
        if probe()? {
            return Ok(true);
        }
        if late {
            return Ok(false);
        }
        thread::sleep(INTERVAL);
    }
}
