//! The pod that a sandbox belongs to, and the connection to the API server that has it.

use std::time::Duration;

use ferrule_cni::{Args, Code, Error};
use ferrule_k8s::{Event, RetryingClient};

use crate::config::Config;
use crate::error::Result;
use crate::selection::check_object_name;

/// An event is not worth holding a pod up for longer.
const EVENT_TIMEOUT: Duration = Duration::from_secs(5);

/// None if multus has no credentials, and so goes by its config alone.
pub(crate) fn api(config: &Config, timeout: Duration) -> Option<RetryingClient> {
    let api = RetryingClient::new("multus", config.kubeconfig.as_deref(), timeout)?;
    Some(config.agent_socket.iter().fold(api, |api, socket| api.through_agent(socket)))
}

pub(crate) struct Pod {
    pub(crate) object: ferrule_k8s::Pod,
    /// The read of the pod and those of its networks share this client's deadline.
    pub(crate) api: RetryingClient,
    /// Each write gets this long anew, since the delegates have run in between.
    write_timeout: Duration,
}

impl Pod {
    /// Reads the pod that `CNI_ARGS` names. None if there is no API server to ask.
    pub(crate) async fn of_sandbox(config: &Config, args: &Args) -> Result<Option<Self>> {
        let Some(api) = api(config, config.api_timeout()) else { return Ok(None) };
        let (namespace, name) = (arg(args, "K8S_POD_NAMESPACE")?, arg(args, "K8S_POD_NAME")?);
        let object = api.pod(namespace, name, args.get("K8S_POD_UID")).await?;
        Ok(Some(Self { object, api, write_timeout: config.api_timeout() }))
    }

    pub(crate) async fn annotate(&self, key: &str, value: &str) -> Result<()> {
        self.api.with_timeout(self.write_timeout).annotate(&self.object, key, value).await
    }

    pub(crate) async fn record(&self, events: Vec<Event>) -> Result<()> {
        let timeout = self.write_timeout.min(EVENT_TIMEOUT);
        self.api.with_timeout(timeout).record(&self.object, events).await
    }
}

/// A name in `CNI_ARGS`, checked so that it is safe in a URL.
fn arg<'a>(args: &'a Args, key: &'static str) -> Result<&'a str> {
    let cause = match args.get(key) {
        Some(name) => match check_object_name(key, name) {
            Ok(()) => return Ok(name),
            Err(error) => error.to_string(),
        },
        None => format!("{key} is missing"),
    };
    Err(Error::new(Code::INVALID_ENVIRONMENT, cause).context("CNI_ARGS"))
}
