//! Starting and stopping to serve a pool.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::registration::Registrar;
use super::resource::Resource;
use crate::plan::Listing;

/// A resource, and the task that keeps it registered.
pub(crate) struct Endpoint {
    pub resource: Arc<Resource>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Endpoint {
    /// Starts with a complete listing, so that the kubelet's first list is the right one.
    pub(crate) fn start(registrar: &Arc<Registrar>, name: &str, listing: Listing) -> Self {
        let resource = Arc::new(Resource::new(name, listing));
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(registrar.clone().maintain(resource.clone(), stopped));
        Self { resource, stop, task }
    }

    /// Delivers the last list, hangs up and removes the socket.
    pub(crate) async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}
