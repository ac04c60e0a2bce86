//! Following objects as they change.

use std::path::Path;
use std::pin::pin;

use futures_util::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use kube::core::Request;
use serde::de::DeserializeOwned;

use crate::client::{OPERATORS_TOOL, with_credentials};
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
    let visit = |pod: PodObject, is_gone| {
        visit(if is_gone { PodChange::Gone(pod.into()) } else { PodChange::Present(pod.into()) })
    };
    watch(Some(kubeconfig), "/api/v1/pods", &format!("spec.nodeName={node}"), visit).await
}

/// `visit` is also told whether the object has been deleted.
pub(crate) async fn watch<K: Clone + DeserializeOwned>(
    kubeconfig: Option<&Path>,
    path: &str,
    fields: &str,
    mut visit: impl FnMut(K, bool),
) -> Result<()> {
    let service = with_credentials(kubeconfig, |config| transport(config, OPERATORS_TOOL))?;
    let client = kube::Client::new(service, "default");
    let request =
        Request::new(path).watch(&WatchParams::default().fields(fields).disable_bookmarks(), "0");
    let events = client.request_events::<K>(request.map_err(kube::Error::BuildRequest)?);
    let mut events = pin!(events.await?);
    while let Some(event) = events.next().await.transpose()? {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => visit(object, false),
            WatchEvent::Deleted(object) => visit(object, true),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => return Err(Error::Unreachable(status.message)),
        }
    }
    Ok(())
}
