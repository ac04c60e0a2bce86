//! Finishing the DELs that failed or were killed, since many runtimes never send another.

use std::path::PathBuf;
use std::time::Duration;

use ferrule_cni::ContainerId;
use ferrule_cni::log::Log;

use crate::attach::Runner;
use crate::config::Config;
use crate::error::Result;
use crate::release::{Budget, undo};
use crate::state::Store;

/// Tries each sandbox that is due and that no call is at work on, and says how each went.
pub(crate) async fn sweep(
    store: &Store,
    log: &Log,
    path: &[PathBuf],
    budget: Option<Budget>,
) -> Vec<(ContainerId, Result<()>)> {
    let mut outcomes = Vec::new();
    for container in store.ended.due() {
        if budget.is_some_and(|budget| budget.left().is_zero()) {
            break;
        }
        let Ok(_turn) = store.turn(&container, Duration::ZERO).await else { continue };
        let finish = async {
            // A DEL may have finished it before our turn came.
            if !store.ended.postpone(&container)? {
                return Ok(());
            }
            let Some(record) = store.reload(&container)? else { return store.remove(&container) };
            let runner = Runner::from_record(&record, store, log, path, Config::DELEGATE_TIMEOUT);
            undo(&runner, record, budget).await
        };
        let outcome = finish.await;
        outcomes.push((container, outcome));
    }
    outcomes
}
