//! Trying again, where the kernel announces by no event that it is ready.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, BlockingRetryable, ExponentialBuilder};
use ferrule_link::clock;

use crate::error::{Error, Result, is_busy};

/// Intel's drivers reset a VF in the background after a change, and are busy until that ends.
pub(crate) const DRIVER_DEADLINE: Duration = Duration::from_secs(5);

const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(2))
    .with_max_delay(Duration::from_millis(100))
    .without_max_times();

/// How one attempt failed. What `?` passes up is final.
pub(crate) enum Failure {
    Passing(Error),
    Final(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Repeats `attempt` while its failure is a passing one, until the deadline.
pub(crate) fn retry<T>(
    deadline: Duration,
    attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T> {
    // backon's own limit counts only the pauses, and a driver can be slow to answer.
    let until = clock::now() + deadline;
    attempt
        .retry(PAUSES.build().take_while(|_| clock::now() < until))
        .sleep(clock::sleep)
        .when(|failure| matches!(failure, Failure::Passing(_)))
        .call()
        .map_err(|(Failure::Passing(error) | Failure::Final(error))| error)
}

/// Repeats a request while the driver is busy.
pub(crate) fn patiently(
    step: impl Display,
    request: impl Fn() -> ferrule_link::Result<()>,
) -> Result<()> {
    retry(DRIVER_DEADLINE, || {
        request().map_err(|cause| {
            let failure = if is_busy(&cause) { Failure::Passing } else { Failure::Final };
            failure(Error::kernel(&step, cause))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_passing_failure_is_tried_again_and_only_until_the_deadline() {
        let attempts = |deadline, failure: fn(Error) -> Failure| {
            let mut count = 0;
            let outcome = retry(deadline, || {
                count += 1;
                if count < 5 { Err(failure(Error::NotYet("busy".into()))) } else { Ok(()) }
            });
            (count, outcome.is_ok())
        };
        assert_eq!(attempts(Duration::from_secs(60), Failure::Passing), (5, true));
        assert_eq!(attempts(Duration::from_secs(60), Failure::Final), (1, false));
        assert_eq!(attempts(Duration::ZERO, Failure::Passing), (1, false));
    }
}
