//! The pauses between attempts at a request.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(2);

pub(super) struct Backoff {
    next: Duration,
    deadline: Instant,
}

impl Backoff {
    pub(super) fn until(deadline: Instant) -> Self {
        Self { next: FIRST, deadline }
    }

    /// Waits, and says whether to try again.
    pub(super) async fn pause(&mut self) -> bool {
        // Jitter, since a node that starts all its pods at once has many callers.
        let pause = self.next.mul_f64(0.5 + fastrand::f64());
        // An attempt with no time left would only replace the cause with "no answer".
        if Instant::now() + pause + FIRST >= self.deadline {
            return false;
        }
        sleep(pause).await;
        self.next = LONGEST.min(self.next * 2);
        true
    }
}
