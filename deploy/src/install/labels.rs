//! Hands the node's labels to the device plugin, which has no credential of its own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use ferrule_cni::files;
use ferrule_device_plugin::validate_pools;
use ferrule_k8s::Client;

use crate::node::paths::POOLS;
use crate::node::place;

/// As often as the kubelet renews its lease, which costs the API server more.
const PERIOD: Duration = Duration::from_secs(10);
/// Policies wait for the first reading.
const FIRST_RETRY: Duration = Duration::from_secs(1);

pub(super) async fn follow(node: String, kubeconfig: PathBuf, file: PathBuf) {
    let (mut client, mut failure) = (None, String::new());
    loop {
        tokio::time::sleep(if file.exists() { PERIOD } else { FIRST_RETRY }).await;
        // The pod has the flag before any policy needs it, since a ConfigMap changes long before a DaemonSet does.
        let pools = files::read(Path::new(POOLS), ferrule_json::MAX_BYTES).ok().flatten();
        if pools.is_some_and(|pools| !validate_pools(&pools, "intel.com").needs_labels) {
            let _ = files::remove(&file);
            continue;
        }
        match renew(&mut client, &node, &kubeconfig, &file).await {
            Ok(()) => failure.clear(),
            Err(error) if error.to_string() == failure => {}
            Err(error) => {
                failure = error.to_string();
                eprintln!("cannot hand over the labels of node {node}: {error:#}");
            }
        }
    }
}

/// A client that fails is dropped, so that the next one has the present token.
async fn renew(
    client: &mut Option<Client>,
    node: &str,
    kubeconfig: &Path,
    file: &Path,
) -> Result<()> {
    let api = client.take().map_or_else(|| Client::from_kubeconfig(kubeconfig), Ok)?;
    let labels = api.node_labels(node).await?;
    *client = Some(api);
    place::private(file, &serde_json::to_vec(&labels)?).map(drop)
}
