//! Waiting with a deadline.

use std::thread;
use std::time::{Duration, Instant};

/// Generous, because an emulated node on a busy machine is slow.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(180);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// How long a test waits for something to come true: `LAB_WAIT` seconds, else [`TIMEOUT`].
pub(crate) fn wait_limit() -> Duration {
    let seconds = std::env::var("LAB_WAIT").ok();
    seconds
        .map_or(TIMEOUT, |text| Duration::from_secs(text.parse().expect("LAB_WAIT is in seconds")))
}

/// Polls `probe` until it gives a value, and panics with `what` if that takes too long.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(wait_limit(), probe) {
        Some(value) => value,
        None => panic!("waited {:?} for {what}", wait_limit()),
    }
}

/// Polls `probe` until it gives a value or `limit` has passed.
pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(20);
    loop {
        let value = probe();
        if value.is_some() || Instant::now() >= deadline {
            return value;
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
