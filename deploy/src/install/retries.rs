//! Has `ferrule retry-dels` run whenever a DEL has left something, since many runtimes send no second one.

use std::time::Duration;

use ferrule_multus::Store;
use ferrule_sriov::Sriov;
use tokio::process::Command;

use crate::node::paths::Paths;
use crate::node::records::is_unfinished;

const PAUSE: Duration = Duration::from_secs(5);
/// The pause grows to this while the retries fail.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) async fn watch(paths: Paths, multus: Store) {
    let sriov = Sriov { state_dir: paths.sriov_state_dir.clone(), ..Sriov::default() };
    let mut command = Command::new("/proc/self/exe");
    command.arg("retry-dels").kill_on_drop(true).envs([
        ("FERRULE_CNI_CONF_DIR", &paths.cni_conf_dir),
        ("FERRULE_CNI_BIN_DIR", &paths.cni_bin_dir),
        ("FERRULE_SRIOV_STATE_DIR", &paths.sriov_state_dir),
    ]);
    let mut pause = PAUSE;
    loop {
        let is_due = multus.has_dels_to_retry()
            || sriov.attachments().is_ok_and(|all| all.iter().any(is_unfinished));
        let has_failed = is_due && !command.status().await.is_ok_and(|status| status.success());
        pause = if has_failed { LONGEST_PAUSE.min(pause * 2) } else { PAUSE };
        tokio::time::sleep(pause).await;
    }
}
