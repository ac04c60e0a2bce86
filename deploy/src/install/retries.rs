//! Has `ferrule retry-dels` run whenever a DEL has left something, since many runtimes send no second one.

use std::path::PathBuf;
use std::time::Duration;

use ferrule_multus::Store;
use ferrule_sriov::Sriov;

use crate::node::child::Launcher;
use crate::node::records::is_unfinished;

const PAUSE: Duration = Duration::from_secs(5);
/// The pause grows to this while the retries fail.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) async fn watch(launcher: Launcher, sriov_state_dir: PathBuf, multus: Store) {
    let sriov = Sriov { state_dir: sriov_state_dir, ..Sriov::default() };
    let mut command = launcher.command("retry-dels");
    let mut pause = PAUSE;
    loop {
        let is_due = multus.has_dels_to_retry()
            || sriov.attachments().is_ok_and(|all| all.iter().any(is_unfinished));
        let has_failed = is_due && !command.status().await.is_ok_and(|status| status.success());
        pause = if has_failed { LONGEST_PAUSE.min(pause * 2) } else { PAUSE };
        tokio::time::sleep(pause).await;
    }
}
