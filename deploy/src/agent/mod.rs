//! What the installer does for pods, if it is asked to: thick multus's socket, the relay to the API
//! server, and hot-plug. No pod's start or end depends on any of it.

mod hot_plug;
mod jobs;
mod metrics;
mod socket;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ferrule_http::{Asked, Reply, Socket};
use ferrule_k8s::Relay;

use self::jobs::Jobs;
use self::metrics::Requests;
use self::socket::Server;
use crate::daemon_config::Overlay;
use crate::node::child::Launcher;

/// The relay's socket, beside thick multus's.
pub(crate) const RELAY_SOCKET: &str = "api.sock";
const SOCKET: &str = "multus.sock";
/// Upstream's manifest gives its pod ten seconds to stop.
const DRAIN_LIMIT: Duration = Duration::from_secs(8);

#[derive(Debug)]
pub(crate) struct Agent {
    pub launcher: Launcher,
    /// The one that the installer keeps.
    pub kubeconfig: PathBuf,
    pub socket_dir: Option<PathBuf>,
    /// The node whose pods' annotations are followed.
    pub hot_plug: Option<String>,
    /// For the configs that come with requests.
    pub overlay: Option<Arc<Overlay>>,
    pub metrics_port: Option<u16>,
}

pub(crate) struct Started {
    jobs: Arc<Jobs>,
    relay: Arc<Relay>,
}

impl Agent {
    pub(crate) async fn start(
        &self,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Started> {
        let jobs = Arc::new(Jobs::new(self.launcher.clone()));
        let relay = Relay::new("multus", &self.kubeconfig);
        if let Some(dir) = &self.socket_dir {
            let requests = Requests::new()?;
            if let Some(port) = self.metrics_port {
                requests.serve(port).await?;
            }
            let (jobs, overlay, is_ready) =
                (jobs.clone(), self.overlay.clone(), Box::new(is_ready));
            let server = Arc::new(Server { jobs, overlay, is_ready, requests });
            tokio::spawn(bind(&dir.join(SOCKET))?.serve(move |asked| server.clone().answer(asked)));

            let relay = relay.clone();
            tokio::spawn(relay.clone().keep_warm());
            tokio::spawn(
                bind(&dir.join(RELAY_SOCKET))?.serve(move |asked| pass_on(relay.clone(), asked)),
            );
        }
        if let Some(node) = &self.hot_plug {
            tokio::spawn(hot_plug::follow(self.kubeconfig.clone(), node.clone(), jobs.clone()));
        }
        Ok(Started { jobs, relay })
    }
}

impl Started {
    /// Lets the work that has begun end.
    pub(crate) async fn drain(self) {
        let all = async {
            self.jobs.drain().await;
            self.relay.flush().await;
        };
        let _ = tokio::time::timeout(DRAIN_LIMIT, all).await;
    }
}

fn bind(path: &Path) -> Result<Socket> {
    Socket::bind(path).with_context(|| format!("cannot listen on {}", path.display()))
}

async fn pass_on(relay: Arc<Relay>, Asked { method, target, body, .. }: Asked) -> Reply {
    let (status, json) = relay.answer(method, target, body).await;
    Reply::text(status, json).with_content_type("application/json")
}
