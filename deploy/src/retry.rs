//! `ferrule retry-dels`: finishes what DEL could not. The installer runs it as a [child](crate::node::child).

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use ferrule_cni::printable;

use crate::node::NodeArgs;
use crate::node::records::is_unfinished;

#[derive(Debug, Args)]
pub(crate) struct Retry {
    #[command(flatten)]
    node: NodeArgs,
}

impl Retry {
    /// Fails if anything is still left.
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let node = self.node.open()?;
        let dirs = node.plugin_dirs();
        let mut outcomes = Vec::new();
        for (sandbox, outcome) in node.multus.retry_dels(&dirs).await {
            outcomes.push((format!("sandbox {sandbox}"), outcome.map(|()| true)));
        }
        for device in node.sriov.attachments()?.into_iter().filter(is_unfinished) {
            let outcome = node.sriov.release_if_dead(&device, &dirs).await;
            outcomes.push((format!("attachment {}", printable(&device.file)), outcome));
        }
        for (what, outcome) in &outcomes {
            match outcome {
                Ok(true) => eprintln!("finished the DEL of {what}"),
                Ok(false) => {}
                Err(error) => eprintln!("the DEL of {what} failed again: {error}"),
            }
        }
        let is_done = outcomes.iter().all(|(_, outcome)| *outcome == Ok(true));
        Ok(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
