//! Following the pods of one node.

use std::path::Path;
use std::pin::pin;

use futures_util::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use kube::core::Request;

use crate::client::{OPERATORS_TOOL, read_kubeconfig, unusable};
use crate::connect::transport;
use crate::error::{Error, Result};
use crate::pod::{PodObject, PodSummary};

/// What a watch reports.
#[derive(Debug)]
pub enum PodChange {
    /// The pod is new, or has changed, or was there when the watch began.
    Present(PodSummary),
    /// The pod has been deleted.
    Gone(PodSummary),
}

/// Hands `visit` each pod of a node, and then each change, until the server ends the watch after
/// some minutes. A pod may be reported as it was a moment ago.
pub async fn watch_pods(
    kubeconfig: &Path,
    node: &str,
    mut visit: impl FnMut(PodChange),
) -> Result<()> {
    let service = read_kubeconfig(kubeconfig).and_then(|config| transport(config, OPERATORS_TOOL));
    let service = service.map_err(unusable(format!("cannot use {}", kubeconfig.display())))?;
    let client = kube::Client::new(service, "default");
    let query = WatchParams::default().fields(&format!("spec.nodeName={node}")).disable_bookmarks();
    let request = Request::new("/api/v1/pods").watch(&query, "0");
    let events = client.request_events::<PodObject>(request.map_err(kube::Error::BuildRequest)?);
    let mut events = pin!(events.await?);
    while let Some(event) = events.next().await.transpose()? {
        match event {
            WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                visit(PodChange::Present(pod.into()))
            }
            WatchEvent::Deleted(pod) => visit(PodChange::Gone(pod.into())),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => return Err(Error::Unreachable(status.message)),
        }
    }
    Ok(())
}
