//! Running several delegates' ADDs in order.
//!
//! A VF's carrier and its search for duplicate IPv6 addresses take seconds, in which its plugin
//! changes nothing. So the next VF starts meanwhile, and links and routes still come in order.

use ferrule_cni::AddResult;
use ferrule_link::Netlink;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::sync::Notify;

use crate::attach::{Attempt, Runner};
use crate::delegate::Delegate;
use crate::error::{Result, bad_netns, invalid};
use crate::events::Events;
use crate::plan::Step;
use crate::state::Record;

/// Returns a result for each step, or the first failure. Each delegate that has run joins `record`,
/// even if it failed, since it may have done part of its work.
pub(crate) async fn attach_all(
    runner: &Runner<'_>,
    record: &mut Record,
    steps: &[Step],
    events: &mut Events,
) -> Result<Vec<AddResult>> {
    let mut results = Vec::new();
    for Attempt { delegate, warnings, result } in run(runner, record, steps).await {
        for warning in warnings {
            events.warn("NetworkConfig", format_args!("{delegate}: {warning}"));
        }
        let failed = format_args!("error adding container to {delegate}");
        results.push(result.map_err(|error| error.context(failed)));
        record.delegates.push(delegate);
    }
    results.into_iter().collect()
}

/// None starts once a failure is known. Those that have started are left to end by themselves.
async fn run(runner: &Runner<'_>, record: &Record, steps: &[Step]) -> Vec<Attempt> {
    let signs: Vec<_> = steps.iter().map(|_| Notify::new()).collect();
    let (mut running, mut attempts) = (FuturesOrdered::new(), Vec::<Attempt>::new());
    for (index, (step, sign)) in steps.iter().zip(&signs).enumerate() {
        let overlaps = steps.get(index + 1).is_some_and(|next| may_overlap(step, next));
        running.push_back(runner.attach(record, step, overlaps.then_some(sign)));
        loop {
            tokio::select! {
                biased;
                ended = running.next() => match ended {
                    Some(attempt) => attempts.push(attempt),
                    None => break,
                },
                () = sign.notified() => break,
            }
        }
        if attempts.iter().any(|attempt| attempt.result.is_err()) {
            break;
        }
    }
    attempts.extend(running.collect::<Vec<_>>().await);
    attempts
}

/// Any other plugin may work on the earlier link, as a bond does, or need it to be ready.
fn may_overlap(step: &Step, next: &Step) -> bool {
    step.delegate.network.types().last() == Some("sriov")
        && next.delegate.network.types().eq(["sriov"])
}

/// Undoing a delegate whose interface name is taken would delete that name's owner.
pub(crate) fn check_names_are_free<'a>(
    pod: &Netlink,
    delegates: impl IntoIterator<Item = &'a Delegate>,
) -> Result<()> {
    for Delegate { ifname, .. } in delegates {
        match pod.link_by_name(ifname.as_str()) {
            Err(error) if error.is_missing() => {}
            Err(error) => return Err(bad_netns(error)),
            Ok(_) => {
                let taken = format_args!("interface name {ifname} already exists in the pod");
                return Err(invalid(taken));
            }
        }
    }
    Ok(())
}
