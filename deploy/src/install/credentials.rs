//! The kubeconfig that lets multus, on the node, act as this pod's service account.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use ferrule_cni::files;
use serde_json::Value;

use crate::go_flags::go_bool;

/// Far above any token or bundle of CA certificates.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Args)]
pub(crate) struct Credentials {
    /// The API server's URL as the node reaches it [default: from KUBERNETES_SERVICE_HOST and _PORT]
    #[arg(long, value_name = "URL")]
    api_server: Option<String>,
    /// The folder with the service account's `token` and `ca.crt`
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount"
    )]
    pub service_account_dir: PathBuf,
    /// Do not verify the API server's certificate
    #[arg(long, hide = true, value_parser = go_bool, action = clap::ArgAction::Set,
        num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    skip_tls_verify: bool,
}

impl Credentials {
    /// The kubeconfig for the present token and CA. The token is inline and the names are
    /// upstream's, so Go's multus can use the file after a roll-back.
    pub(super) fn kubeconfig(&self, namespace: Option<&str>) -> Result<String> {
        let namespace = namespace
            .map(|name| format!("\n    namespace: {}", Value::from(name)))
            .unwrap_or_default();
        let server = Value::from(self.server()?);
        let token = read(&self.service_account_dir.join("token"))?;
        let token = Value::from(String::from_utf8_lossy(token.trim_ascii()));
        let trust = if self.skip_tls_verify {
            "insecure-skip-tls-verify: true".to_owned()
        } else {
            let authority = read(&self.service_account_dir.join("ca.crt"))?;
            format!("certificate-authority-data: {}", STANDARD.encode(authority))
        };
        Ok(format!(
            "\
# Written by Ferrule's installer, and again whenever the token or the CA changes.
apiVersion: v1
kind: Config
current-context: multus-context
contexts:
- name: multus-context
  context:
    cluster: local
    user: multus{namespace}
clusters:
- name: local
  cluster:
    server: {server}
    {trust}
users:
- name: multus
  user:
    token: {token}
"
        ))
    }

    fn server(&self) -> Result<String> {
        if let Some(url) = &self.api_server {
            ensure!(
                url.starts_with("https://") || url.starts_with("http://"),
                "--api-server {url:?} is no URL; write it as https://HOST:PORT"
            );
            return Ok(url.clone());
        }
        let variable = |name| {
            let value = env::var(name).ok().filter(|value| !value.is_empty());
            value.with_context(|| format!("{name} is not set; run in a pod, or give --api-server"))
        };
        let protocol = variable("KUBERNETES_SERVICE_PROTOCOL").unwrap_or_else(|_| "https".into());
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let port = variable("KUBERNETES_SERVICE_PORT")?;
        let host = host.trim_matches(['[', ']']);
        Ok(if host.contains(':') {
            format!("{protocol}://[{host}]:{port}")
        } else {
            format!("{protocol}://{host}:{port}")
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = files::read(path, MAX_BYTES)?.filter(|bytes| !bytes.trim_ascii().is_empty());
    bytes.with_context(|| {
        format!(
            "{} is missing or empty; the pod needs automountServiceAccountToken",
            path.display()
        )
    })
}
