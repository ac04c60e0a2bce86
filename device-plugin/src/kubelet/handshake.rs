//! Answers the kubelet's plugin watcher.

use std::path::Path;

use ferrule_kubelet::plugin_registration::registration_server::Registration;
use ferrule_kubelet::plugin_registration::{Empty, PluginInfo, RegistrationStatus};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

pub(crate) struct Handshake {
    info: PluginInfo,
    /// Marked at each call, with the kubelet's reason if it refuses.
    answers: watch::Sender<Option<String>>,
    /// Set once the kubelet has accepted the plugin.
    pub was_accepted: watch::Sender<bool>,
}

impl Handshake {
    /// `host_path` is the socket as the kubelet sees it.
    pub(crate) fn new(
        kind: &str,
        version: &str,
        name: &str,
        host_path: &Path,
        answers: watch::Sender<Option<String>>,
    ) -> Self {
        let info = PluginInfo {
            r#type: kind.into(),
            name: name.into(),
            endpoint: host_path.display().to_string(),
            supported_versions: vec![version.into()],
        };
        Self { info, answers, was_accepted: watch::Sender::default() }
    }
}

#[tonic::async_trait]
impl Registration for Handshake {
    async fn get_info(&self, _: Request<Empty>) -> Result<Response<PluginInfo>, Status> {
        self.answers.send_replace(None);
        Ok(Response::new(self.info.clone()))
    }

    async fn notify_registration_status(
        &self,
        request: Request<RegistrationStatus>,
    ) -> Result<Response<Empty>, Status> {
        let RegistrationStatus { plugin_registered, error } = request.into_inner();
        self.answers.send_replace((!plugin_registered).then_some(error));
        self.was_accepted.send_modify(|was| *was |= plugin_registered);
        Ok(Response::new(Empty {}))
    }
}
