//! The driver's socket, and the kubelet's two calls on it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ferrule_cni::printable;
use ferrule_kubelet::DRA_DRIVER;
use ferrule_kubelet::dra::dra_plugin_server::{DraPlugin, DraPluginServer};
use ferrule_kubelet::dra::{self, Claim, Claims, PrepareResponse, UnprepareResponse};
use ferrule_kubelet::plugin_registration::DRA_PLUGIN;
use ferrule_kubelet::plugin_registration::registration_server::RegistrationServer;
use futures_util::TryStreamExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;
use tonic::{Request, Response, Status};

use super::containers::hand_over;
use super::driver::{Driver, Outcomes};
use super::prepare::prepare;
use super::unprepare::unprepare;
use crate::kubelet::authority::Connection;
use crate::kubelet::{Handshake, SocketFile};
use crate::log_once::LogOnce;

/// How often to look at the socket, in case no event tells of its loss; and the pause before a new one.
const SOCKET_CHECK: Duration = Duration::from_secs(2);

/// A kubelet that starts finds the socket by itself, so only its loss or a refusal calls for a new one.
pub(super) async fn maintain(driver: Arc<Driver>) {
    let mut failure = LogOnce::default();
    loop {
        failure
            .check(driver.log(), serve(&driver).await.context("the DRA driver is not registered"));
        sleep(SOCKET_CHECK).await;
    }
}

async fn serve(driver: &Arc<Driver>) -> Result<()> {
    let placement = &driver.registrar.placement;
    let [path, host_path] = [&placement.dir, &placement.host_dir]
        .map(|dir| dir.plugins_registry().join(format!("{DRA_DRIVER}-reg.sock")));
    let (file, listener) =
        SocketFile::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))?;
    let (answers, answer) = watch::channel(None);
    let mut handshake = Handshake::new(DRA_PLUGIN, dra::VERSION, DRA_DRIVER, &host_path, answers);
    handshake.was_accepted = driver.was_registered.clone();
    let server = Server::builder()
        .add_service(DraPluginServer::new(Service(driver.clone())))
        .add_service(RegistrationServer::new(handshake))
        .serve_with_incoming(UnixListenerStream::new(listener).map_ok(Connection::new));
    let supervise = async {
        let mut files_changed = driver.registrar.files_changed.subscribe();
        // If another process has replaced it, the kubelet calls that one.
        while file.is_in_place() || path.exists() {
            if let Some(reason) = &*answer.borrow() {
                bail!("the kubelet refused it: {reason}");
            }
            let _ = timeout(SOCKET_CHECK, files_changed.changed()).await;
        }
        Ok(())
    };
    tokio::select! {
        served = server => Ok(served?),
        supervised = supervise => supervised,
    }
}

struct Service(Arc<Driver>);

#[tonic::async_trait]
impl DraPlugin for Service {
    async fn node_prepare_resources(
        &self,
        request: Request<Claims>,
    ) -> Result<Response<PrepareResponse>, Status> {
        let (driver, asked) = (self.0.clone(), request.into_inner().claims);
        to_its_end(async move {
            let api = driver.api();
            let api = || api.as_ref().map_err(|error| anyhow!("{error}"));
            let mut all = Vec::new();
            for claim in &asked {
                all.push(async { prepare(&driver, api()?, claim).await }.await);
            }
            let mut claims = BTreeMap::new();
            for (claim, prepared) in asked.iter().zip(all) {
                let outcome = async { hand_over(&driver, api()?, prepared?).await }.await;
                let error =
                    report(&driver, &driver.prepares, "prepare", claim, outcome.as_ref().err());
                claims.insert(
                    claim.uid.clone(),
                    dra::Prepared { devices: outcome.unwrap_or_default(), error },
                );
            }
            PrepareResponse { claims }
        })
        .await
    }

    async fn node_unprepare_resources(
        &self,
        request: Request<Claims>,
    ) -> Result<Response<UnprepareResponse>, Status> {
        let (driver, asked) = (self.0.clone(), request.into_inner().claims);
        to_its_end(async move {
            let mut claims = BTreeMap::new();
            for claim in &asked {
                let failure = unprepare(&driver, &claim.uid).await.err();
                let error =
                    report(&driver, &driver.unprepares, "unprepare", claim, failure.as_ref());
                claims.insert(claim.uid.clone(), dra::Unprepared { error });
            }
            UnprepareResponse { claims }
        })
        .await
    }
}

/// A call that the kubelet gives up on must keep its turn while a driver is still being bound.
async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<Response<T>, Status> {
    tokio::spawn(work).await.map(Response::new).map_err(|error| Status::internal(error.to_string()))
}

/// Logs and counts one claim's outcome. Returns the error that the kubelet puts in the pod's events.
fn report(
    driver: &Driver,
    counts: &Outcomes,
    call: &str,
    claim: &Claim,
    failure: Option<&anyhow::Error>,
) -> String {
    let Claim { namespace, name, .. } = claim;
    let Some(failure) = failure else {
        counts.ok.fetch_add(1, Relaxed);
        driver.log().info(format_args!("claim {namespace}/{name}: {call}d"));
        return String::new();
    };
    counts.failed.fetch_add(1, Relaxed);
    let message = printable(&format!("{failure:#}"));
    driver.log().error(format_args!("claim {namespace}/{name}: cannot {call} it: {message}"));
    message
}
