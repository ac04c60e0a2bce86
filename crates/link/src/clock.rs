//! The time by which waits for a driver go. A test's stand-in for the kernel has its own.

use std::time::{Duration, Instant};

/// The present.
pub fn now() -> Instant {
    #[cfg(feature = "stand-in")]
    if let Some((kernel, _)) = crate::stand_in::here() {
        return kernel.now();
    }
    Instant::now()
}

/// Blocks the calling thread.
pub fn sleep(time: Duration) {
    #[cfg(feature = "stand-in")]
    if let Some((kernel, _)) = crate::stand_in::here() {
        return kernel.sleep(time);
    }
    std::thread::sleep(time);
}
