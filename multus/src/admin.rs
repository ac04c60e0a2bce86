//! What an operator's tool and the node's agent call. Plugins are looked for where ADD found them,
//! and then in `path`.

use std::path::PathBuf;
use std::time::Duration;

use ferrule_cni::log::{Level, Log};
use ferrule_cni::{ContainerId, Network, Verb, answers_check};

use crate::attach::Runner;
use crate::config::Config;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::release::undo_except;
use crate::selection;
use crate::state::{LOCK_TIMEOUT, Record, Store};
use crate::sweep::sweep;

const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

impl Store {
    /// Undoes a record as DEL would. The caller must know that the sandbox is dead.
    pub async fn release(&self, record: Record, path: &[PathBuf]) -> Result<()> {
        self.release_in_turn(&record.container_id, None, path).await
    }

    /// Undoes all of a live sandbox's attachments but the one on `ifname`, and then forgets that one.
    /// This hands the pod over to the cluster network's own plugin, when multus leaves the node.
    pub async fn release_except(
        &self,
        record: Record,
        ifname: &str,
        path: &[PathBuf],
    ) -> Result<()> {
        self.release_in_turn(&record.container_id, Some(ifname), path).await
    }

    async fn release_in_turn(
        &self,
        container: &ContainerId,
        spared: Option<&str>,
        path: &[PathBuf],
    ) -> Result<()> {
        let _turn = self.turn(container, LOCK_TIMEOUT).await?;
        let Some(record) = self.reload(container)? else { return Ok(()) };
        // No second DEL comes to the cluster network's plugin for a pod that has ended.
        let spared = spared.filter(|_| !self.ended.has(container));
        let log = Log::off();
        let runner = Runner::from_record(&record, self, &log, path, Config::DELEGATE_TIMEOUT);
        undo_except(&runner, record, None, spared).await
    }

    /// Whether [`retry_dels`](Self::retry_dels) has anything to do.
    pub fn has_dels_to_retry(&self) -> bool {
        !self.ended.due().is_empty()
    }

    /// Tries again each DEL that did not finish, and says how each went. One that is given up is logged.
    pub async fn retry_dels(&self, path: &[PathBuf]) -> Vec<(ContainerId, Result<()>)> {
        sweep(self, &Log::new(Level::Warning, "DEL", None, true), path, None).await
    }

    /// Sends CHECK to one of a live sandbox's delegates, if it takes that and no call is at work on the sandbox.
    pub async fn check(
        &self,
        record: &Record,
        delegate: &Delegate,
        path: &[PathBuf],
    ) -> Result<()> {
        let Ok(_turn) = self.turn(&record.container_id, Duration::ZERO).await else {
            return Ok(());
        };
        if !can_pass_check(&delegate.network)
            || self.result(&record.container_id, delegate).is_none()
        {
            return Ok(());
        }
        let log = Log::off();
        Runner::from_record(record, self, &log, path, CHECK_TIMEOUT).check(record, delegate).await
    }
}

/// Plugins other than `sriov` pass CHECK on to any IPAM plugin.
fn can_pass_check(network: &Network) -> bool {
    let mut others =
        network.plugins.iter().zip(network.types()).filter(|(_, kind)| *kind != "sriov");
    let ipam = |plugin| ferrule_json::get(plugin, "ipam")?["type"].as_str();
    network.takes(Verb::Check) && others.all(|(plugin, _)| ipam(plugin).is_none_or(answers_check))
}

/// The keys in a networks annotation that look misspelt.
pub fn annotation_warnings(text: &str) -> Vec<String> {
    let misspelt = selection::parse(text, "default").map(|(_, keys)| keys).unwrap_or_default();
    misspelt.iter().map(ToString::to_string).collect()
}
