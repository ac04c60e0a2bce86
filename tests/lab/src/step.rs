//! Long steps: their names, their progress, and running them side by side.

use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};
use std::{panic, thread};

const REPORT_EVERY: Duration = Duration::from_secs(10);

thread_local! {
    static AWAITED: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// What this thread is waiting for, if it has said so.
pub(crate) fn awaited() -> Option<String> {
    AWAITED.with_borrow(Clone::clone)
}

/// Does `work`, and says every few seconds that it is still waiting for `what`.
pub(crate) fn awaiting<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let outer = AWAITED.replace(Some(what.into()));
    let start = Instant::now();
    let outcome = thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                eprintln!("  waiting for {what} ({} s)", start.elapsed().as_secs());
            }
        });
        work()
    });
    AWAITED.set(outer);
    outcome
}

/// Does `work` for all items at once. A failure is passed on as it was raised.
pub(crate) fn for_each<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().for_each(join);
    });
}

/// Does `main` while `other` runs on a thread of its own, and returns when both have ended.
pub(crate) fn beside<T>(other: impl FnOnce() + Send, main: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let other = scope.spawn(other);
        let outcome = main();
        join(other);
        outcome
    })
}

/// Left to itself, a scope raises a second failure, which says only that a thread has panicked.
fn join(thread: ScopedJoinHandle<()>) {
    thread.join().unwrap_or_else(|failure| panic::resume_unwind(failure));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_on_another_thread_keeps_its_own_words() {
        let failure = panic::catch_unwind(|| for_each(&[1, 2], |&n| assert!(n == 1, "node{n}")));
        assert_eq!(failure.unwrap_err().downcast_ref::<String>().unwrap(), "node2");
    }
}
