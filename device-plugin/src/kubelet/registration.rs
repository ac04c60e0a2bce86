//! Keeps a resource registered, whatever happens to the kubelet or to the socket.
//!
//! The one proof of registration is an open `ListAndWatch` stream. Whenever there is none for too
//! long, the remedy is the same in both modes: a new socket, and a new handshake.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use ferrule_cni::log::Log;
use ferrule_kubelet::device_plugin::device_plugin_server::DevicePluginServer;
use ferrule_kubelet::device_plugin::registration_client::RegistrationClient;
use ferrule_kubelet::device_plugin::{RegisterRequest, VERSION};
use ferrule_kubelet::plugin_registration::DEVICE_PLUGIN;
use ferrule_kubelet::plugin_registration::registration_server::RegistrationServer;
use futures_util::TryStreamExt;
use tokio::net::UnixStream;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::Status;
use tonic::transport::Server;

use super::address::{Address, Placement};
use super::authority::Connection;
use super::handshake::Handshake;
use super::resource::Resource;
use super::service::{OPTIONS, Service};
use super::socket::SocketFile;
use crate::allocation::Allocator;
use crate::log_once::LogOnce;

/// How long the kubelet may stay silent before the handshake starts over.
const KUBELET_DEADLINE: Duration = Duration::from_secs(10);
/// Lets the kubelet see the old socket go before it sees the new one.
const PAUSE: Duration = Duration::from_millis(100);
/// How often to try a kubelet, or a folder, that is not there yet.
const REDIAL: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const AFTER_REFUSAL: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(REDIAL)
    .with_max_delay(MAX_BACKOFF)
    .without_max_times();
/// How often to look at the socket, in case no event tells of its loss.
const SOCKET_CHECK: Duration = Duration::from_secs(5);
const HANG_UP_DEADLINE: Duration = Duration::from_secs(1);

/// Why a socket was given up.
enum Loss {
    /// In the ordinary course of things, such as a restart of the kubelet.
    Routine(&'static str),
    Failure(String),
    /// The only one that calls for backoff. Otherwise a kubelet that starts must find a socket at once.
    Refusal(String),
}

/// What the registrations of all resources have in common.
pub(crate) struct Registrar {
    pub placement: Placement,
    pub allocator: Arc<Allocator>,
    /// Marks a change in the kubelet's folders, such as the loss of a socket.
    pub files_changed: watch::Sender<()>,
    pub log: Arc<Log>,
}

impl Registrar {
    pub(super) async fn maintain(
        self: Arc<Self>,
        resource: Arc<Resource>,
        mut stop: oneshot::Receiver<()>,
    ) {
        let (name, log) = (&resource.name, &self.log);
        let mut failure = LogOnce::default();
        let mut backoff = AFTER_REFUSAL.build();
        // A starting process takes over. Were a running one to take back, two would never settle.
        let mut takes_over = true;
        loop {
            let address = self.placement.address(name);
            let loss = if !takes_over && UnixStream::connect(&address.path).await.is_ok() {
                Some(Loss::Failure(format!("another process serves {}", address.path.display())))
            } else {
                self.serve(&resource, &address, &mut failure, &mut stop).await
            };
            takes_over = false;
            let pause = match loss {
                None => return,
                Some(Loss::Routine(cause)) => {
                    log.info(format_args!("{name}: {cause}; registering again"));
                    failure.clear();
                    backoff = AFTER_REFUSAL.build();
                    PAUSE
                }
                Some(Loss::Failure(cause)) => {
                    failure.error(log, format_args!("{name}: {cause}; retrying"));
                    REDIAL
                }
                Some(Loss::Refusal(reason)) => {
                    failure.error(
                        log,
                        format_args!("{name}: the kubelet refused it: {reason}; retrying"),
                    );
                    backoff.next().unwrap_or(MAX_BACKOFF)
                }
            };
            if timeout(pause, &mut stop).await.is_ok() {
                return;
            }
        }
    }

    /// One socket's life. `None` if it was told to stop.
    async fn serve(
        &self,
        resource: &Arc<Resource>,
        address: &Address,
        failure: &mut LogOnce,
        stop: &mut oneshot::Receiver<()>,
    ) -> Option<Loss> {
        let (file, listener) = match SocketFile::bind(&address.path) {
            Ok(bound) => bound,
            Err(error) => {
                let path = address.path.display();
                return Some(Loss::Failure(format!(
                    "cannot listen on {path}: {error} (is --kubelet-dir right?)"
                )));
            }
        };
        let (open, mut closed) = watch::channel(());
        let (answers, answer) = watch::channel(None);
        let handshake =
            Handshake::new(DEVICE_PLUGIN, VERSION, &resource.name, &address.host_path, answers);
        let service = Service {
            resource: resource.clone(),
            allocator: self.allocator.clone(),
            log: self.log.clone(),
            closed: closed.clone(),
        };
        let server = Server::builder()
            .add_service(DevicePluginServer::new(service))
            .add_service(RegistrationServer::new(handshake))
            .serve_with_incoming_shutdown(
                UnixListenerStream::new(listener).map_ok(Connection::new),
                async move {
                    let _ = closed.changed().await;
                },
            );
        let mut server = tokio::spawn(server);

        let loss = tokio::select! {
            _ = stop => None,
            loss = self.supervise(resource, address, &file, answer, failure) => Some(loss),
        };
        // The kubelet keys its clients by resource: an old stream that ended late would end the new one.
        drop(open);
        let _ = timeout(HANG_UP_DEADLINE, &mut server).await;
        server.abort();
        loss
    }

    async fn supervise(
        &self,
        resource: &Resource,
        address: &Address,
        file: &SocketFile,
        mut answer: watch::Receiver<Option<String>>,
        failure: &mut LogOnce,
    ) -> Loss {
        let (name, log) = (&resource.name, &self.log);
        let mut streams = resource.streams.subscribe();
        let mut files_changed = self.files_changed.subscribe();
        let mut must_call = address.is_direct;
        let mut was_watched = false;
        let mut last_heard = Instant::now();
        loop {
            if !file.is_in_place() {
                return Loss::Routine("its socket was removed");
            }
            if let Some(refusal) = &*answer.borrow_and_update() {
                return Loss::Refusal(refusal.clone());
            }
            if must_call {
                match timeout(KUBELET_DEADLINE, self.register(resource, &address.file_name)).await {
                    Ok(Ok(Ok(()))) => (must_call, last_heard) = (false, Instant::now()),
                    Ok(Ok(Err(status))) => {
                        return Loss::Refusal(status.message().into());
                    }
                    Ok(Err(error)) => failure.error(log, format_args!("{name}: {error}; retrying")),
                    Err(_) => {
                        return Loss::Failure("the kubelet did not answer its registration".into());
                    }
                }
            }
            let is_watched = *streams.borrow_and_update() > 0;
            match (was_watched, is_watched) {
                (false, true) => {
                    log.info(format_args!("{name}: registered, on {}", address.path.display()));
                    failure.clear();
                }
                (true, false) if address.is_direct => return Loss::Routine("the kubelet hung up"),
                // A kubelet that starts finds the socket by itself.
                (true, false) => log.info(format_args!("{name}: the kubelet hung up")),
                (false, false) if !must_call && last_heard.elapsed() >= KUBELET_DEADLINE => {
                    return Loss::Failure(unanswered(&address.host_path));
                }
                _ => {}
            }
            was_watched = is_watched;
            tokio::select! {
                Ok(()) = streams.changed() => last_heard = Instant::now(),
                Ok(()) = answer.changed() => last_heard = Instant::now(),
                Ok(()) = files_changed.changed() => {}
                () = sleep(if must_call { REDIAL } else { SOCKET_CHECK }) => {}
            }
        }
    }

    /// The outer error is a kubelet that cannot be reached, the inner one its refusal.
    async fn register(
        &self,
        resource: &Resource,
        file_name: &str,
    ) -> Result<Result<(), Status>, ferrule_kubelet::Error> {
        let channel = ferrule_kubelet::connect(&self.placement.dir.registration_socket()).await?;
        let request = RegisterRequest {
            version: VERSION.into(),
            endpoint: file_name.into(),
            resource_name: resource.name.clone(),
            options: Some(OPTIONS),
        };
        Ok(RegistrationClient::new(channel).register(request).await.map(drop))
    }
}

fn unanswered(host_path: &Path) -> String {
    format!(
        "no kubelet has asked for its devices; one must be running, and see the socket as {}",
        host_path.display()
    )
}
