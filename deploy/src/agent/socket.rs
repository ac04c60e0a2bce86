//! The socket API of Go's daemon, for its shim and for hot-plug controllers.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ferrule_cni::{AddResult, Code, Error, Version};
use ferrule_http::{Asked, Reply, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::jobs::Jobs;
use super::metrics::Requests;
use crate::daemon_config::Overlay;
use crate::job::{Call, Job, Outcome};

const CNI: &str = "/cni";
const DELEGATE: &str = "/delegate";
const HEALTH: &str = "/healthz";
const READINESS: &str = "/readyz";

pub(super) struct Server {
    pub jobs: Arc<Jobs>,
    pub overlay: Option<Arc<Overlay>>,
    pub is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    pub requests: Requests,
}

#[derive(Deserialize)]
struct Body {
    env: BTreeMap<String, String>,
    /// In base64.
    config: String,
    #[serde(rename = "interfaceAttributes", default)]
    attributes: Value,
}

impl Server {
    pub(super) async fn answer(
        self: Arc<Self>,
        Asked { method, target, body, .. }: Asked,
    ) -> Reply {
        let path = target.split('?').next().unwrap_or_default();
        let handler = [CNI, DELEGATE, HEALTH, READINESS].into_iter().find(|known| *known == path);
        let empty = |status| Reply::text(status, "");
        let reply = match (handler, method.as_str()) {
            (None, _) => empty(StatusCode::NOT_FOUND),
            (Some(CNI | DELEGATE), "POST") => self.call(path == DELEGATE, body).await,
            (Some(READINESS), "GET" | "POST") if !(self.is_ready)() || self.jobs.is_draining() => {
                empty(StatusCode::INTERNAL_SERVER_ERROR)
            }
            (Some(HEALTH | READINESS), "GET" | "POST") => empty(StatusCode::OK),
            _ => empty(StatusCode::METHOD_NOT_ALLOWED),
        };
        self.requests.count(handler.unwrap_or("NotFound"), &method, reply.status());
        reply
    }

    async fn call(&self, is_delegate: bool, body: Vec<u8>) -> Reply {
        let job = self.job(is_delegate, &{ body }).map_err(|error| json!(error));
        let outcome: Outcome = match job {
            Ok(job) => self.jobs.run(job).await,
            Err(error) => Err(error),
        };
        let (status, text) = match outcome.and_then(|result| result.map(newest_form).transpose()) {
            Ok(Some(result)) => (StatusCode::OK, json!({"Result": result}).to_string()),
            Ok(None) => (StatusCode::OK, String::new()),
            Err(error) => (StatusCode::BAD_REQUEST, error.to_string()),
        };
        Reply::text(status, text).with_content_type("application/json")
    }

    fn job(&self, is_delegate: bool, body: &[u8]) -> Result<Job, Error> {
        let undecodable = |cause: &dyn std::fmt::Display| Error::new(Code::DECODE, cause);
        let Body { mut env, config, attributes } =
            serde_json::from_slice(body).map_err(|error| undecodable(&error).context("request"))?;
        let config = BASE64_STANDARD.decode(config).map_err(|error| undecodable(&error));
        let config = config.and_then(|text| Ok(ferrule_json::parse(&text)?));
        let mut config = config.map_err(|error| error.context("config"))?;
        if is_delegate {
            if env.get("CNI_IFNAME").is_none_or(String::is_empty)
                && env.get("CNI_COMMAND").is_none_or(|verb| verb != "STATUS")
            {
                let message = "give the network an \"interface\" in the pod's annotation";
                return Err(Error::new(Code::INVALID_ENVIRONMENT, message));
            }
            return Ok(Job::Delegate(Call { env, config }, attributes));
        }
        env.entry("CNI_IFNAME".into()).or_insert_with(|| "eth0".into());
        if let Some((overlay, config)) = self.overlay.as_ref().zip(config.as_object_mut()) {
            overlay.apply(config);
        }
        Ok(Job::Cni(Call { env, config }))
    }
}

/// The shim converts it to its config's version. Older ones do not know 1.1.0, whose form is the same.
fn newest_form(result: Value) -> Result<Value, Value> {
    let result = AddResult::from_json(&result).map_err(|error| json!(error))?;
    Ok(result.to_json(Version::V1_0_0))
}
